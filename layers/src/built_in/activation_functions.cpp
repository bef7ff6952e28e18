// Keras's activations by name, each at its default arguments.

#include <lamina/graph/activation_ops.h>
#include <lamina/layers/activations.h>

namespace lamina {
namespace {

using X = const Tensor&;

void add_built_in_activations(Registry<ActivationFunction::Apply>& registry) {
  const auto add = [&](const char* name, Tensor (*apply)(X)) {
    registry.add(name, [=](const Config&) { return apply; });
  };
  add("celu", [](X x) { return ops::celu(x); });
  add("elu", [](X x) { return ops::elu(x); });
  add("exponential", ops::exp);
  add("gelu", [](X x) { return ops::gelu(x, /*approximate=*/false); });
  add("glu", [](X x) { return ops::glu(x); });
  add("hard_shrink", [](X x) { return ops::hard_shrink(x); });
  add("hard_sigmoid", ops::hard_sigmoid);
  add("hard_silu", ops::hard_silu);
  add("hard_tanh", ops::hard_tanh);
  add("keras2_hard_sigmoid", [](X x) { return ops::clip(0.2 * x + 0.5, 0, 1); });
  add("leaky_relu", [](X x) { return ops::leaky_relu(x); });
  add("linear", [](X x) { return x; });
  add("log_sigmoid", ops::log_sigmoid);
  add("log_softmax", [](X x) { return ops::log_softmax(x); });
  add("mish", ops::mish);
  add("relu", ops::relu);
  add("relu6", ops::relu6);
  add("selu", ops::selu);
  add("sigmoid", ops::sigmoid);
  add("silu", ops::silu);
  add("soft_shrink", [](X x) { return ops::soft_shrink(x); });
  add("softmax", [](X x) { return ops::softmax(x); });
  add("softplus", ops::softplus);
  add("softsign", ops::softsign);
  add("sparse_plus", ops::sparse_plus);
  add("sparse_sigmoid", ops::sparse_sigmoid);
  add("sparsemax", [](X x) { return ops::sparsemax(x); });
  add("squareplus", [](X x) { return ops::squareplus(x); });
  add("tanh", ops::tanh);
  add("tanh_shrink", ops::tanh_shrink);
  registry.add_alias("hard_swish", "hard_silu");
  registry.add_alias("swish", "silu");
}

}  // namespace

Registry<ActivationFunction::Apply>& activation_registry() {
  static Registry<ActivationFunction::Apply> registry("activation", add_built_in_activations);
  return registry;
}

ActivationFunction::ActivationFunction(const Layer& layer)
    : description_(layer.config()), apply_([layer](const Tensor& x) { return layer(x); }) {}

ActivationFunction ActivationFunction::from_config(const Config& config) {
  if (config.is_null()) return from_config("linear");
  if (config.is_map()) return layer_registry().make(config);
  return {config.as_text(), activation_registry().make(config)};
}

}  // namespace lamina
