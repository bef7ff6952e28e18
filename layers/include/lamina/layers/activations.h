#pragma once

#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

/// An activation, by Keras's name: "relu", "softmax", …
class ActivationFunction {
 public:
  using Apply = std::function<Tensor(const Tensor&)>;

  ActivationFunction(const char* name) : ActivationFunction(from_config(name)) {}
  /// Uses a layer without weights, such as LeakyReLU, as the activation.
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
  LAMINA_LAYER_OPTIONS((ActivationFunction, activation, "linear", "The function applied to the input."))
};
/// Applies an activation function. It keeps the shape.
struct Activation : Layer {
  explicit Activation(ActivationOptions options);
};

struct ReLUOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, max_value, {}, non_negative, "Caps the output; null sets no cap."),
      (double, negative_slope, 0, non_negative, "The slope below the threshold."),
      (double, threshold, 0, non_negative, "Inputs above this value pass through."))
};
/// Gives x above the threshold, up to `max_value`, and `negative_slope * (x - threshold)` below it. It keeps the shape.
struct ReLU : Layer {
  explicit ReLU(ReLUOptions options = {});
};

struct LeakyReLUOptions {
  LAMINA_LAYER_OPTIONS((double, negative_slope, 0.3, non_negative,
                        "The factor by which negative inputs are multiplied."))
};
/// Gives x above 0, and `negative_slope * x` below. It keeps the shape.
struct LeakyReLU : Layer {
  explicit LeakyReLU(LeakyReLUOptions options = {});
};

struct ELUOptions {
  LAMINA_LAYER_OPTIONS((double, alpha, 1, "Scales the negative side, whose outputs approach -alpha."))
};
/// Gives x above 0, and `alpha * (exp(x) - 1)` below. It keeps the shape.
struct ELU : Layer {
  explicit ELU(ELUOptions options = {});
};

struct PReLUOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Initializer, alpha_initializer, "zeros", "Makes the slopes' first values."),
      (Regularizer, alpha_regularizer, {}, "Adds a penalty on the slopes to the loss."),
      (Constraint, alpha_constraint, {}, "Restricts the slopes after each optimizer step."),
      (OptionalIntList, shared_axes, {}, "The axes, counted from 1, along which all places share a slope."))
};
/// A LeakyReLU with a learned slope for each place in a sample, or one along `shared_axes`. It keeps the shape.
struct PReLU : Layer {
  explicit PReLU(PReLUOptions options = {});
};

struct SoftmaxOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1, "The axes over which the outputs sum to 1."))
};
/// Turns scores into probabilities that sum to 1 along `axis`, and keeps the shape. It gives 0 where its mask is false.
/// As in Keras, that mask broadcasts against the input's last axes.
struct Softmax : Layer {
  explicit Softmax(SoftmaxOptions options = {});
};

}  // namespace lamina
