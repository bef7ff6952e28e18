#pragma once

// A key is two int64: a seed and a counter. Every backend draws the same bits from it: see philox.h.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// key -> float32 in [0, 1)
struct RandomUniform {
  static constexpr auto name = "random_uniform";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
};

/// (x, key) -> x * (random_uniform(key) >= float(rate) ? 1 / (1 - rate) : 0). Its gradient draws the mask again.
struct Dropout {
  static constexpr auto name = "dropout";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, rate, 0))
  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

void add_random_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
