// Keras's activations by name, each at its default arguments.

#include "built_in/activation_functions.h"

#include <lamina/graph/internal/ops.h>
#include <lamina/graph/network_ops.h>

namespace lamina {
namespace {

using X = const Tensor&;

Tensor relu6(X x) { return ops::where(x >= 6, 6, ops::relu(x)); }
Tensor hard_sigmoid(X x) { return relu6(x + 3) / 6; }

Tensor glu(X x) {
  require(x.rank() > 0 && x.shape().back().known() && x.shape().back() % 2 == 0,
          "glu needs a last axis of even length, got shape {}.", x.shape());
  const int64_t half = x.shape().back() / 2;
  return ops::slice(x, {.axis = -1, .stop = half}) * ops::sigmoid(ops::slice(x, {.axis = -1, .start = half}));
}

/// Keras's threshold comes from the sum of the support's running sums, where the paper's takes the last of them alone.
/// Each value finds its rank and its running sum by comparison with all others.
Tensor sparsemax(X x) {
  require(x.rank() > 0, "sparsemax needs an axis, got a scalar.");
  const Tensor own = ops::expand_dims(x, -1), other = ops::expand_dims(x, -2);
  const Tensor places = ops::arange(x.shape().back());
  const Tensor comes_first = ops::where(places <= ops::expand_dims(places, -1), other >= own, other > own);
  const Tensor ranks = ops::sum(ops::cast(comes_first, x.dtype()), {.axis = -1});
  const Tensor running_sums = ops::sum(ops::where(comes_first, other, 0), {.axis = -1});
  const Tensor in_support = x > (running_sums - 1) / ranks;
  const ops::ReduceOptions row = {.axis = -1, .keepdims = true};
  const Tensor total = ops::sum(ops::where(in_support, running_sums, 0), row);
  return ops::relu(x - (total - 1) / ops::sum(ops::cast(in_support, x.dtype()), row));
}

void add_built_in_activations(Registry<ActivationFunction::Apply>& registry) {
  const auto add = [&](const char* name, Tensor (*apply)(X)) {
    registry.add(name, [=](const Config&) { return apply; });
  };
  add("celu", [](X x) { return detail::elu(x, 1); });
  add("elu", [](X x) { return detail::elu(x, 1); });
  add("exponential", ops::exp);
  add("gelu", detail::gelu);
  add("glu", glu);
  add("hard_shrink", [](X x) { return ops::where(ops::abs(x) <= 0.5, 0, x); });
  add("hard_sigmoid", hard_sigmoid);
  add("hard_silu", [](X x) { return x * hard_sigmoid(x); });
  add("hard_tanh", [](X x) { return ops::clip(x, -1, 1); });
  add("keras2_hard_sigmoid", [](X x) { return ops::clip(0.2 * x + 0.5, 0, 1); });
  add("leaky_relu", [](X x) { return detail::leaky_relu(x, 0.2); });
  add("linear", [](X x) { return x; });
  add("log_sigmoid", [](X x) { return -ops::softplus(-x); });
  add("log_softmax", [](X x) { return ops::log_softmax(x); });
  add("mish", [](X x) { return x * ops::tanh(ops::softplus(x)); });
  add("relu", ops::relu);
  add("relu6", relu6);
  add("selu", [](X x) { return detail::elu(x, detail::selu_alpha) * detail::selu_scale; });
  add("sigmoid", ops::sigmoid);
  add("silu", [](X x) { return x * ops::sigmoid(x); });
  add("soft_shrink", [](X x) { return x - ops::clip(x, -0.5, 0.5); });
  add("softmax", [](X x) { return ops::softmax(x); });
  add("softplus", ops::softplus);
  add("softsign", [](X x) { return x / (ops::abs(x) + 1); });
  add("sparse_plus", [](X x) { return ops::where(x >= 1, x, ops::square(ops::clip(x, -1, 1) + 1) * 0.25); });
  add("sparse_sigmoid", [](X x) { return (ops::clip(x, -1, 1) + 1) * 0.5; });
  add("sparsemax", sparsemax);
  add("squareplus", [](X x) { return (x + ops::sqrt(ops::square(x) + 4)) * 0.5; });
  add("tanh", ops::tanh);
  add("tanh_shrink", [](X x) { return x - ops::tanh(x); });
  registry.add_alias("hard_swish", "hard_silu");
  registry.add_alias("swish", "silu");
}

}  // namespace

Tensor detail::leaky_relu(const Tensor& x, double slope) { return ops::where(x > 0, x, x * slope); }

Tensor detail::elu(const Tensor& x, double alpha) {
  // Without the minimum, an overflow in the branch not taken would make the gradient NaN.
  const Tensor below = ops::expm1(ops::minimum(x, 0));
  return ops::where(x > 0, x, alpha == 1 ? below : below * alpha);
}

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
