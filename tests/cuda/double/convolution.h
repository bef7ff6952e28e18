#pragma once

#include <array>

#include "numbers.h"

namespace lamina::gpu_double {

/// A convolution as cuDNN has understood it. Missing space axes are in front, with length 1.
struct Convolution {
  using Space = std::array<int64_t, 3>;
  /// The axes of x and y are batch, group, channel and space. The filter's are group, filter, channel and space.
  struct Operand {
    std::array<int64_t, 6> lengths, strides;
    Format format;
    int64_t uid, alignment;

    int64_t extent() const;
    size_t bytes() const { return extent() * size_of(format); }
  };
  enum Role : uint8_t { x, filter, y };

  std::array<Operand, 3> operands;
  Role result;
  Space strides, dilations, pads_before, pads_after;

  void compute(const std::array<void*, 3>& addresses) const;
};

}  // namespace lamina::gpu_double
