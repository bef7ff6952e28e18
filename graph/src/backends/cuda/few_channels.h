#pragma once

#include "backends/cuda/ops.h"

namespace lamina::cuda {

/// Tensor cores read 16 bytes of channels at a time, so a picture's 3 leave most of them idle. This restates such a
/// convolution: the taps along its last space axis become channels, and zeros fill those up.
class FoldedTaps {
 public:
  /// Nothing if the convolution does not gain.
  static std::optional<FoldedTaps> of(const Convolution& given, DType dtype);

  const Convolution& convolution() const { return folded_; }
  /// The folded convolution's operands, from those of the given one.
  Tensors operands(const Tensors& given) const;
  /// The given convolution's result, from that of the folded one.
  Tensor result(const Tensor& folded) const;

 private:
  FoldedTaps(const Convolution& given, int64_t channels);

  Tensor input(const Tensor& x) const;
  /// The given kernel's shape, with its last taps and its channels on one axis.
  Shape unpadded_kernel() const;

  Convolution given_, folded_;
};

}  // namespace lamina::cuda
