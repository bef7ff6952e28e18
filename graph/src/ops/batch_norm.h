#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

/// (x, gamma, beta) -> (y, mean, biased variance), with statistics over all axes but the last.
struct BatchNorm {
  static constexpr auto name = "batch_norm";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0))
  static Specs infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, gamma, mean, variance, dy) -> (dx, dgamma, dbeta), with the paths through the statistics included in dx.
struct BatchNormGrad {
  static constexpr auto name = "batch_norm_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

void add_batch_norm_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
