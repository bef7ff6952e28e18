#pragma once

#include <lamina/graph/shape.h>

#include <optional>

#include "ops/window.h"

namespace lamina::cpu {

/// Backward is from the gradient of a convolution's output to that of its input.
enum class Direction : uint8_t { forward, backward };

/// A window's path through layers of rows of columns. A picture is one layer. A sequence is a picture of one column, so
/// that it can be cut into bands of rows too.
struct Volume {
  int64_t batch;
  prim::WindowAxis z, y, x;
  int64_t channels;

  /// Empty unless there are one to three space axes.
  static std::optional<Volume> of(const prim::Window& window, const Shape& input) {
    constexpr prim::WindowAxis point{.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1, .pad_before = 0};
    std::vector<prim::WindowAxis> axes = window.axes(input);
    if (axes.size() == 1) axes.push_back(point);
    if (axes.size() == 2) axes.insert(axes.begin(), point);
    if (axes.size() != 3) return {};
    return Volume{input.front(), axes[0], axes[1], axes[2], input.back()};
  }

  int64_t taps() const { return z.size * y.size * x.size; }
  /// A tap's place in the kernel.
  int64_t tap(int64_t layer, int64_t row, int64_t column) const { return (layer * y.size + row) * x.size + column; }
};

}  // namespace lamina::cpu
