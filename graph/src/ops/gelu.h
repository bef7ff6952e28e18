#pragma once

#include "ops/elementwise.h"

namespace lamina::prim {

struct Gelu : FloatUnary {
  static constexpr auto name = "gelu";
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

/// (x, dy) -> dx
struct GeluGrad : FloatBinary {
  static constexpr auto name = "gelu_grad";
  static Tensors decompose(const Tensors& inputs);
};

}  // namespace lamina::prim
