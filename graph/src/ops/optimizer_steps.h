#pragma once

// One op for a weight's whole update, so that a backend can make one pass over it. Step sizes are scalars.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// (weight, gradient, learning_rate) -> weight - learning_rate * gradient
struct SgdStep {
  static constexpr auto name = "sgd_step";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

/// (weight, gradient, learning_rate, velocity) -> (weight, velocity):
///   velocity = momentum * velocity - learning_rate * gradient
///   weight += nesterov ? momentum * velocity - learning_rate * gradient : velocity
struct MomentumStep {
  static constexpr auto name = "momentum_step";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, momentum, 0), (bool, nesterov, false))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

/// (weight, gradient, step_size, momentum, velocity) -> (weight, momentum, velocity):
///   momentum += (gradient - momentum) * (1 - beta_1)
///   velocity += (gradient * gradient - velocity) * (1 - beta_2)
///   weight -= momentum * step_size / (sqrt(velocity) + epsilon)
struct AdamStep {
  static constexpr auto name = "adam_step";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, beta_1, 0), (double, beta_2, 0), (double, epsilon, 0))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

/// Gives the next values of `state`, whose tensors have as many rows as the gradient. No row may depend on another.
using RowStep = std::function<Tensors(const Tensor& gradient, const Tensors& state)>;
/// `step(gradient, state)`. For a sparse gradient it runs on blocks of rows, so that the dense one is never built. With
/// `skips_untouched`, rows that the gradient lacks stay as they are.
Tensors step_by_rows(const RowStep& step, const Tensor& gradient, const Tensors& state, bool skips_untouched);

void add_optimizer_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
