#pragma once

#include <cstdint>

namespace lamina::cpu {

struct RowScore {
  float loss;
  /// The first of the largest logits. It may be any class if one is NaN.
  int32_t likeliest;
};

/// Scores one row of logits, and replaces them by the gradient of their cross-entropy, times `dloss`.
RowScore cross_entropy_in_place(float* logits, int64_t classes, int64_t label, float dloss);

}  // namespace lamina::cpu
