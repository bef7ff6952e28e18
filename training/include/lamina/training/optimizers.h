#pragma once

#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>
#include <lamina/graph/variable.h>

#include <functional>
#include <memory>

namespace lamina {

/// A handle to an optimizer and its state.
class Optimizer {
 public:
  /// What a rule is given for one weight. The scalars have the weight's type.
  struct Step {
    Tensor weight, gradient;
    Tensors slots;
    Tensor learning_rate;
    /// Counted from 1.
    Tensor number;
  };
  /// Gives the new weight, and then its new slots.
  using Rule = std::function<Tensors(const Step&)>;

  /// By Keras's name: "adam" or "sgd".
  Optimizer(const char* name);
  /// Your own. Each weight gets these slots, which start at zero. `description` is `{Class: {arguments}}` with a
  /// `learning_rate`; add its class to `optimizer_registry` to load models that were saved with it.
  Optimizer(Config description, std::vector<std::string> slot_names, Rule rule);
  static Optimizer from_config(const Config& config);

  /// One step. A weight whose gradient is undefined stays as it is.
  void apply(const Tensors& gradients, const Variables& weights) const;

  /// Assigning to it takes effect at the next step, without a new trace.
  const Variable& learning_rate() const;
  const Variable& iterations() const;
  /// A weight's slots, which are made when they are first needed.
  Variables slots(const Variable& weight) const;
  bool has_slots(const Variable& weight) const;
  /// With the present learning rate.
  Config config() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Registry<Optimizer>& optimizer_registry();

/// A number. It is a type of its own so that a schedule is refused by name.
struct LearningRate {
  LearningRate(double value = 0) : value(value) {}
  static LearningRate from_config(const Config& config);
  Config config() const { return value; }

  double value;
};

struct SGDOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.01, non_negative), (double, momentum, 0, between(0, 1)),
                 (bool, nesterov, false), (std::string, name, "SGD"))
  static Config unsupported();
};
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});
};

struct AdamOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001, non_negative), (double, beta_1, 0.9, fraction),
                 (double, beta_2, 0.999, fraction), (double, epsilon, 1e-7, non_negative), (std::string, name, "adam"))
  static Config unsupported();
};
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});
};

}  // namespace lamina
