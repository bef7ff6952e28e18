#pragma once

#include <lamina/graph/options.h>

namespace lamina::prim {

/// Along one axis, tap k of output o reads input `o * stride + k * dilation - pad_before`, where that exists.
struct WindowAxis {
  int64_t input, output, size, stride, dilation, pad_before;
};

/// How a convolution or a pool slides over the space axes of (batch, space…, channels). One entry for each such axis.
struct Window {
  LAMINA_OPTIONS((Ints, sizes, {}, positive), (Ints, strides, {}, positive), (Ints, dilations, {}, positive),
                 (bool, same, false))

  /// Refuses an input that the window does not fit. `op` is for the error.
  Shape output_shape(const Shape& input, Dim channels, std::string_view op) const;
  /// For an input whose shape is known. `same` puts the odd pad at the end.
  std::vector<WindowAxis> axes(const Shape& input) const;
};

/// `values` for each of `rank` axes: as they are, or the one value repeated.
Ints for_each_axis(const Ints& values, int rank, std::string_view what);

}  // namespace lamina::prim
