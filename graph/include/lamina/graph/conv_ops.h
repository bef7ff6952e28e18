#pragma once

// The relatives of `ops::conv`. `x` is (batch, space…, channels).

#include <lamina/graph/ops.h>

namespace lamina::ops {

// More convolutions

struct CausalConvOptions {
  IntList strides = 1, dilation_rate = 1;
};
/// Gives `conv` with all padding in front, so that no output depends on a later input.
Tensor causal_conv(const Tensor& x, const Tensor& kernel, const CausalConvOptions& options = {});

struct ConvTransposeOptions {
  IntList strides = 1;
  Padding padding = Padding::valid;
  /// Lengthens the output; less than the stride. Without it, `same` gives `strides` times the input's lengths.
  IntList output_padding = {};
  IntList dilation_rate = 1;
};
/// Spreads each value of `x` over a window, which enlarges a picture by `strides`. `x` is (batch, space…, channels),
/// `kernel` is (space…, filters, channels), and the result is (batch, space…, filters).
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvTransposeOptions& options = {});

}  // namespace lamina::ops
