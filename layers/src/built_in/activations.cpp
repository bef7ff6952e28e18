#include <lamina/layers/activations.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

void add_built_in_activations(Registry<ActivationFunction::Apply>& registry) {
  const auto add = [&](const char* name, const ActivationFunction::Apply& apply) {
    registry.add(name, [=](const Config&) { return apply; });
  };
  add("linear", [](const Tensor& x) { return x; });
  add("relu", ops::relu);
  add("sigmoid", ops::sigmoid);
  add("tanh", ops::tanh);
  add("softplus", ops::softplus);
  add("softmax", [](const Tensor& x) { return ops::softmax(x); });
  add("log_softmax", [](const Tensor& x) { return ops::log_softmax(x); });
}

struct ActivationBody : LayerBody<ActivationOptions> {
  static constexpr auto class_name = "Activation";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return options.activation(x); }
};

struct ReLUBody : LayerBody<ReLUOptions> {
  static constexpr auto class_name = "ReLU";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const double threshold = options.threshold, slope = options.negative_slope;
    if (slope != 0 && threshold == 0 && !options.max_value) return ops::where(x > 0, x, x * slope);
    Tensor y = threshold == 0 ? ops::relu(x) : ops::where(x <= threshold, 0, x);
    if (options.max_value) y = ops::minimum(y, *options.max_value);
    return slope == 0 ? y : y - slope * ops::relu(threshold - x);
  }
};

struct SoftmaxBody : LayerBody<SoftmaxOptions> {
  static constexpr auto class_name = "Softmax";

  void set_up() override { require(!options.axis.empty(), "Softmax's 'axis' needs at least one axis."); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    if (options.axis.size() == 1) return ops::softmax(x, x.shape().axis(options.axis[0]));
    const ops::ReduceOptions over = {.axis = options.axis, .keepdims = true};
    const Tensor powers = ops::exp(x - ops::stop_gradient(ops::max(x, over)));
    return powers / ops::sum(powers, over);
  }
};

}  // namespace

Registry<ActivationFunction::Apply>& activation_registry() {
  static Registry<ActivationFunction::Apply> registry("activation", add_built_in_activations);
  return registry;
}

ActivationFunction ActivationFunction::from_config(const Config& config) {
  if (config.is_null()) return from_config("linear");
  return {config.as_text(), activation_registry().make(config)};
}

Activation::Activation(ActivationOptions options) : Layer(detail::make_built_in<ActivationBody>(std::move(options))) {}
ReLU::ReLU(ReLUOptions options) : Layer(detail::make_built_in<ReLUBody>(std::move(options))) {}
Softmax::Softmax(SoftmaxOptions options) : Layer(detail::make_built_in<SoftmaxBody>(std::move(options))) {}

void detail::add_activation_layers(Registry<Layer>& registry) {
  add_layers<ActivationBody, ReLUBody, SoftmaxBody>(registry);
}

}  // namespace lamina
