#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

/// Products of the matrices in the last two axes of floats. Any axes before them are equal in both operands.
struct MatMul {
  static constexpr auto name = "matmul";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((bool, transpose_a, false), (bool, transpose_b, false))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

void add_matmul_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
