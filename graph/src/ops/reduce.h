#pragma once

// `axes` are sorted, counted from the front, and absent from the output.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// The sum over `axes`, in any numeric type.
struct Sum {
  static constexpr auto name = "sum";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Ints, axes, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// The maximum over `axes`, in any type. It is NaN if any value is.
struct Max {
  static constexpr auto name = "max";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Ints, axes, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// An int32 index along the last axis: that of the first NaN, or else of the first of the largest values.
struct ArgMax {
  static constexpr auto name = "argmax";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
};

/// Sums over what broadcasting from `shape` added. Needs no kernel.
struct SumTo {
  static constexpr auto name = "sum_to";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
  Tensors decompose(const Tensors& inputs) const;
};

/// The gradient of a broadcast operand of this shape.
Tensor sum_to(const Tensor& x, const Shape& shape);

void add_reduce_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
