#pragma once

#include <lamina/graph/options.h>

namespace lamina::prim {

/// Along one axis, tap k of output o reads input `o * stride + k * dilation - pad_before`, where that exists.
struct WindowAxis {
  int64_t input, output, size, stride, dilation, pad_before;
};

/// How a convolution or a pool slides over the space axes of (batch, space…, channels). One entry for each such axis.
/// `padding` is empty or, in place of `same`, holds the zeros before and after each axis.
struct Window {
  LAMINA_OPTIONS((Ints, sizes, {}, positive), (Ints, strides, {}, positive), (Ints, dilations, {}, positive),
                 (bool, same, false), (Ints, padding, {}, non_negative))

  /// The positions that the window spans, from its first tap to its last.
  int64_t extent(size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  /// The sum of `padding` on both sides of an axis.
  int64_t given_padding(size_t axis) const { return padding.empty() ? 0 : padding[2 * axis] + padding[2 * axis + 1]; }
  void check_rank(const Shape& input, std::string_view op) const;
  /// Refuses an input that the window does not fit. `op` is for the error.
  Shape output_shape(const Shape& input, Dim channels, std::string_view op) const;
  /// The geometry of each axis, for an input whose shape is known. `same` puts the odd pad at the end.
  std::vector<WindowAxis> axes(const Shape& input) const;
};

/// `values` for each of `rank` axes: as they are, or the one value repeated.
Ints for_each_axis(const Ints& values, int rank, std::string_view what);

}  // namespace lamina::prim
