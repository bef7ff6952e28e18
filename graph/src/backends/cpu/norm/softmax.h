#pragma once

#include <cstdint>

namespace lamina::cpu {

/// A tile of scores is tall enough for whole register tiles, and its scores for a thousand keys stay in L2.
inline constexpr int64_t max_tile_rows = 48;

/// Rows in scratch memory. Each has room up to a whole number of vectors, which may be overwritten.
struct ScoreTile {
  int64_t rows, columns, stride;
};

void softmax_in_place(const ScoreTile& tile, float* scores);
/// Turns the gradient of a softmax's `weights` into that of its scores, times `scale`.
void softmax_gradient_in_place(const ScoreTile& tile, const float* weights, float scale, float* gradients);

}  // namespace lamina::cpu
