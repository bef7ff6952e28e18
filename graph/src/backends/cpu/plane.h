#pragma once

#include <lamina/graph/shape.h>

#include <optional>

#include "ops/window.h"

namespace lamina::cpu {

/// A window's path over pictures. A sequence is a picture of one column, so that it can be cut into bands of rows too.
struct Plane {
  int64_t batch;
  prim::WindowAxis y, x;
  int64_t channels;

  /// Empty unless there are one or two space axes.
  static std::optional<Plane> of(const prim::Window& window, const Shape& input) {
    std::vector<prim::WindowAxis> axes = window.axes(input);
    if (axes.size() == 1) {
      axes.push_back({.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1, .pad_before = 0});
    }
    if (axes.size() != 2) return {};
    return Plane{input.front(), axes[0], axes[1], input.back()};
  }

  /// Whether the padding so dwarfs the picture that a convolution cannot afford to store it.
  bool mostly_padding() const { return y.pad_before > 4 * y.input + 64 || x.pad_before > 4 * x.input + 64; }
};

}  // namespace lamina::cpu
