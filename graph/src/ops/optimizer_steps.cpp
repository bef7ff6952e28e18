#include "ops/optimizer_steps.h"

#include <lamina/graph/ops.h>

#include "ops/checks.h"

namespace lamina::prim {
namespace {

constexpr size_t step_size_input = 2;

/// The weight's spec, once for it and once for each slot.
Specs infer_step(const Specs& inputs, size_t slots, std::string_view op) {
  common_float(inputs, 3 + slots, op);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Shape expected = i == step_size_input ? Shape{} : inputs[0].shape;
    require(compatible(inputs[i].shape, expected), "{} needs shape {} for input {}, got {}.", op, expected, i,
            inputs[i].shape);
  }
  return Specs(1 + slots, inputs[0]);
}

}  // namespace

Spec SgdStep::infer(const Specs& inputs) { return infer_step(inputs, 0, name)[0]; }
Tensors SgdStep::decompose(const Tensors& inputs) { return {inputs[0] - inputs[1] * inputs[2]}; }

Specs MomentumStep::infer(const Specs& inputs) { return infer_step(inputs, 1, name); }
Tensors MomentumStep::decompose(const Tensors& inputs) const {
  const Tensor descent = inputs[1] * inputs[2], velocity = inputs[3] * momentum - descent;
  return {inputs[0] + (nesterov ? velocity * momentum - descent : velocity), velocity};
}

Specs AdamStep::infer(const Specs& inputs) { return infer_step(inputs, 2, name); }
Tensors AdamStep::decompose(const Tensors& inputs) const {
  const Tensor& gradient = inputs[1];
  const Tensor momentum = inputs[3] + (gradient - inputs[3]) * (1 - beta_1);
  const Tensor velocity = inputs[4] + (ops::square(gradient) - inputs[4]) * (1 - beta_2);
  return {inputs[0] - momentum * inputs[2] / (ops::sqrt(velocity) + epsilon), momentum, velocity};
}

void add_optimizer_ops(Registry<OpPtr>& registry) { register_ops<SgdStep, MomentumStep, AdamStep>(registry); }

}  // namespace lamina::prim
