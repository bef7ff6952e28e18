#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

/// (x, gamma, beta) -> y, with statistics over the last axis. Unless it `centers`, the mean counts as 0.
struct LayerNorm {
  static constexpr auto name = "layer_norm";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0), (bool, centers, true))
  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, gamma, dy) -> (dx, dgamma, dbeta). It works out each row's statistics again.
struct LayerNormGrad {
  static constexpr auto name = "layer_norm_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0), (bool, centers, true))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

void add_layer_norm_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
