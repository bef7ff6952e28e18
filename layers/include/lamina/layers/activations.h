#pragma once

#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

/// An activation, by Keras's name: "relu", "softmax", …
class ActivationFunction {
 public:
  using Apply = std::function<Tensor(const Tensor&)>;

  ActivationFunction(const char* name) : ActivationFunction(from_config(name)) {}
  /// A layer without weights, such as LeakyReLU.
  ActivationFunction(const Layer& layer);
  static ActivationFunction from_config(const Config& config);

  Tensor operator()(const Tensor& x) const { return apply_(x); }
  Config config() const { return description_; }

 private:
  ActivationFunction(std::string name, Apply apply) : description_(std::move(name)), apply_(std::move(apply)) {}

  Config description_;
  Apply apply_;
};

Registry<ActivationFunction::Apply>& activation_registry();

struct ActivationOptions {
  LAMINA_LAYER_OPTIONS((ActivationFunction, activation, "linear"))
};
struct Activation : Layer {
  explicit Activation(ActivationOptions options);
};

struct ReLUOptions {
  LAMINA_LAYER_OPTIONS((std::optional<double>, max_value, {}, non_negative), (double, negative_slope, 0, non_negative),
                       (double, threshold, 0, non_negative))
};
/// x above the threshold, up to `max_value`; `negative_slope * (x - threshold)` below it.
struct ReLU : Layer {
  explicit ReLU(ReLUOptions options = {});
};

struct LeakyReLUOptions {
  LAMINA_LAYER_OPTIONS((double, negative_slope, 0.3, non_negative))
};
struct LeakyReLU : Layer {
  explicit LeakyReLU(LeakyReLUOptions options = {});
};

struct ELUOptions {
  LAMINA_LAYER_OPTIONS((double, alpha, 1))
};
/// x above 0, and `alpha * (exp(x) - 1)` below.
struct ELU : Layer {
  explicit ELU(ELUOptions options = {});
};

struct PReLUOptions {
  LAMINA_LAYER_OPTIONS((Initializer, alpha_initializer, "zeros"), (Regularizer, alpha_regularizer, {}),
                       (Constraint, alpha_constraint, {}), (OptionalIntList, shared_axes, {}))
};
/// LeakyReLU with a learned slope for each place in a sample, or one along `shared_axes`.
struct PReLU : Layer {
  explicit PReLU(PReLUOptions options = {});
};

struct SoftmaxOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1))
};
/// Gives 0 where its mask is false. As in Keras, that mask broadcasts against the input's last axes.
struct Softmax : Layer {
  explicit Softmax(SoftmaxOptions options = {});
};

}  // namespace lamina
