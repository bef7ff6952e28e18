#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

/// An activation, by Keras's name: "relu", "softmax", …
class ActivationFunction {
 public:
  using Apply = std::function<Tensor(const Tensor&)>;

  ActivationFunction(const char* name) : ActivationFunction(from_config(name)) {}
  static ActivationFunction from_config(const Config& config);

  Tensor operator()(const Tensor& x) const { return apply_(x); }
  Config config() const { return name_; }

 private:
  ActivationFunction(std::string name, Apply apply) : name_(std::move(name)), apply_(std::move(apply)) {}

  std::string name_;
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

struct SoftmaxOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1))
};
struct Softmax : Layer {
  explicit Softmax(SoftmaxOptions options = {});
};

}  // namespace lamina
