#pragma once

// Convolution in its three directions, over any number of space axes. Each one's gradients are the other two.
// x is (batch, space…, channels) and the kernel (sizes…, channels / groups, filters); the groups follow from those.

#include <lamina/graph/op.h>

#include "ops/window.h"

namespace lamina::prim {

/// (x, kernel) -> y
struct Conv {
  static constexpr auto name = "conv";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (dy, kernel) -> dx
struct ConvInputGrad {
  static constexpr auto name = "conv_input_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}), (Shape, input_shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (x, dy) -> dkernel
struct ConvKernelGrad {
  static constexpr auto name = "conv_kernel_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}), (Shape, kernel_shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (x, kernel) -> the ConvInputGrad whose dy is x. Its lengths follow from those of x, which may be symbolic, and from
/// `leftover`: for each axis, the positions past the last window. The window has explicit padding.
struct ConvTranspose {
  static constexpr auto name = "conv_transpose";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Window, window, {}), (Ints, leftover, {}, non_negative))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

void add_conv_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
