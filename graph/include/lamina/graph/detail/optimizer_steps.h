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

/// Records one of the steps above. A sparse gradient gives the numbers of the dense one, which is never built.
Tensors record_step(const OpPtr& step, Tensors inputs);
template <class Step>
Tensors record_step(Step step, Tensors inputs) {
  return record_step(OpPtr(std::make_shared<OpOf<Step>>(step)), std::move(inputs));
}

void add_optimizer_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
