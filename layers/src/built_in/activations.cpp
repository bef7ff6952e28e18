#include <lamina/graph/activation_ops.h>
#include <lamina/layers/activations.h>

#include "built_in/axes.h"
#include "built_in/built_in.h"

namespace lamina {
namespace {

struct ActivationBody : LayerBody<ActivationOptions> {
  static constexpr auto class_name = "Activation";
  static constexpr bool passes_mask = true;
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return options.activation(x); }
};

struct ReLUBody : LayerBody<ReLUOptions> {
  static constexpr auto class_name = "ReLU";
  static constexpr bool passes_mask = true;

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const double threshold = options.threshold, slope = options.negative_slope;
    if (slope != 0 && threshold == 0 && !options.max_value) return ops::leaky_relu(x, slope);
    Tensor y = threshold == 0 ? ops::relu(x) : ops::where(x <= threshold, 0, x);
    if (options.max_value) y = ops::minimum(y, *options.max_value);
    return slope == 0 ? y : y - slope * ops::relu(threshold - x);
  }
};

struct LeakyReLUBody : LayerBody<LeakyReLUOptions> {
  static constexpr auto class_name = "LeakyReLU";
  static constexpr bool passes_mask = true;
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::leaky_relu(x, options.negative_slope); }
};

struct ELUBody : LayerBody<ELUOptions> {
  static constexpr auto class_name = "ELU";
  static constexpr bool passes_mask = true;
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::elu(x, options.alpha); }
};

struct PReLUBody : LayerBody<PReLUOptions> {
  static constexpr auto class_name = "PReLU";
  static constexpr bool passes_mask = true;
  Variable alpha;

  void build(const Shape& input) override {
    const Ints shared = detail::sorted_axes(input, options.shared_axes);
    require(input.rank() > 0 && (shared.empty() || shared[0] > 0),
            "it needs inputs with a batch axis that is not among its shared_axes, got shape {}.", input);
    Shape shape(input.size() - 1, 1);
    for (const int64_t axis : detail::other_axes(input.rank(), detail::joined({0}, shared)))
      shape[axis - 1] = fix_input_axis(input, axis);
    alpha = add_weight({.shape = shape,
                        .initializer = options.alpha_initializer,
                        .regularizer = options.alpha_regularizer,
                        .constraint = options.alpha_constraint,
                        .name = "alpha"});
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::relu(x) - alpha * ops::relu(-x); }
};

struct SoftmaxBody : LayerBody<SoftmaxOptions> {
  static constexpr auto class_name = "Softmax";
  static constexpr bool passes_mask = true;

  void set_up() override { require(!options.axis.empty(), "Softmax's 'axis' needs at least one axis."); }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor mask = x.mask();
    if (!mask.defined()) return softmax(x);
    bool fits = mask.rank() <= x.rank();
    for (int back = 1; fits && back <= mask.rank(); ++back)
      fits = mask.shape().end()[-back] == 1 || compatible(mask.shape().end()[-back], x.shape().end()[-back]);
    require(fits,
            "its mask of shape {} does not broadcast to its input's {}. For a softmax at each step of a masked "
            "sequence, use the activation 'softmax'.",
            mask.shape(), x.shape());
    const Tensor kept = ops::broadcast_to(mask, x.shape());
    return ops::where(kept, softmax(ops::where(kept, x, -1e9)), 0);
  }

  Tensor softmax(const Tensor& x) const {
    if (options.axis.size() == 1) return ops::softmax(x, x.shape().axis(options.axis[0]));
    const ops::ReduceOptions over = {.axis = options.axis, .keepdims = true};
    const Tensor powers = ops::exp(x - ops::stop_gradient(ops::max(x, over)));
    return powers / ops::sum(powers, over);
  }
};

}  // namespace

Activation::Activation(ActivationOptions options) : Layer(detail::make_built_in<ActivationBody>(std::move(options))) {}
ReLU::ReLU(ReLUOptions options) : Layer(detail::make_built_in<ReLUBody>(std::move(options))) {}
LeakyReLU::LeakyReLU(LeakyReLUOptions options) : Layer(detail::make_built_in<LeakyReLUBody>(std::move(options))) {}
ELU::ELU(ELUOptions options) : Layer(detail::make_built_in<ELUBody>(std::move(options))) {}
PReLU::PReLU(PReLUOptions options) : Layer(detail::make_built_in<PReLUBody>(std::move(options))) {}
Softmax::Softmax(SoftmaxOptions options) : Layer(detail::make_built_in<SoftmaxBody>(std::move(options))) {}

void detail::add_activation_layers(Registry<Layer>& registry) {
  add_layers<ActivationBody, ELUBody, LeakyReLUBody, PReLUBody, ReLUBody, SoftmaxBody>(registry);
}

}  // namespace lamina
