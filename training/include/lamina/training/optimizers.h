#pragma once

#include <lamina/graph/variable.h>
#include <lamina/training/schedules.h>

#include <functional>
#include <memory>

namespace lamina {

namespace detail {
class OptimizerState;
struct LossScale;
}  // namespace detail

/// A handle to an optimizer and its state.
class Optimizer {
 public:
  /// What a rule is given for one weight, after clipping and weight decay. The scalars have the weight's type.
  struct Step {
    Tensor weight, gradient;
    Tensors slots;
    Tensor learning_rate;
    /// Counted from 1.
    Tensor number;
  };
  /// Gives the new weight, and then its new slots.
  using Rule = std::function<Tensors(const Step&)>;

  /// By Keras's name, such as "adam".
  Optimizer(const char* name);
  /// Your own. Each weight gets these slots, which start at zero. `description` is `{Class: {arguments}}` with a
  /// `learning_rate`, and with `weight_decay` and those of LAMINA_OPTIMIZER_ROWS if you want them. Add its class to
  /// `optimizer_registry` to load models that were saved with it.
  Optimizer(Config description, const std::vector<std::string>& slot_names, Rule rule);
  static Optimizer from_config(const Config& config);

  /// One step. A weight whose gradient is undefined stays as it is.
  void apply(const Tensors& gradients, const Variables& weights) const;
  /// The loss to differentiate for `apply`: times `loss_scale_factor` or a LossScaleOptimizer's scale.
  Tensor scale_loss(const Tensor& loss) const;
  /// Spares these weights too, and those whose name holds a match of one of these regular expressions. Call it before
  /// the first `apply`.
  void exclude_from_weight_decay(const Variables& weights, const std::vector<std::string>& names = {}) const;
  /// With `use_ema`, replaces the trainable ones among these weights by their averages. `fit` ends with it.
  void finalize_variable_values(const Variables& weights) const;

  /// Assigning to it takes effect at the next step, without a new trace. It is refused if the rate is a schedule.
  const Variable& learning_rate() const;
  /// That of the next step, from a schedule too.
  Tensor current_learning_rate() const;
  /// The calls of `apply`, also those that only accumulate.
  const Variable& iterations() const;
  /// A weight's slots, which are made when they are first needed: the rule's, then any average and accumulator.
  Variables slots(const Variable& weight) const;
  bool has_slots(const Variable& weight) const;
  /// With the present learning rate.
  Config config() const;

  detail::OptimizerState& state() const { return *state_; }
  /// Null unless it is a LossScaleOptimizer.
  const detail::LossScale* loss_scale() const { return loss_scale_.get(); }

 protected:
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}
  Optimizer(const Optimizer& inner, std::shared_ptr<const detail::LossScale> loss_scale);

 private:
  std::shared_ptr<detail::OptimizerState> state_;
  std::shared_ptr<const detail::LossScale> loss_scale_;
};

Registry<Optimizer>& optimizer_registry();

/// The rows of LAMINA_OPTIONS that every optimizer has.
#define LAMINA_OPTIMIZER_ROWS                                                                                       \
  (std::optional<double>, clipnorm, {}, non_negative), (std::optional<double>, clipvalue, {}, non_negative),        \
      (std::optional<double>, global_clipnorm, {}, non_negative), (bool, use_ema, false),                           \
      (double, ema_momentum, 0.99, between(0, 1)), (std::optional<int>, ema_overwrite_frequency, {}, non_negative), \
      (std::optional<double>, loss_scale_factor, {}, positive),                                                     \
      (std::optional<int>, gradient_accumulation_steps, {}, non_negative), (std::string, name, {}),                 \
      (std::vector<std::string>, exclude_from_weight_decay, {})

struct SGDOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.01), (double, momentum, 0, between(0, 1)), (bool, nesterov, false),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});
};

struct AdamOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_1, 0.9, fraction),
                 (double, beta_2, 0.999, fraction), (double, epsilon, 1e-7, non_negative), (bool, amsgrad, false),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});
};

struct AdamWOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, weight_decay, 0.004, non_negative),
                 (double, beta_1, 0.9, fraction), (double, beta_2, 0.999, fraction),
                 (double, epsilon, 1e-7, non_negative), (bool, amsgrad, false), LAMINA_OPTIMIZER_ROWS)
};
struct AdamW : Optimizer {
  explicit AdamW(const AdamWOptions& options = {});
};

struct AdadeltaOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, rho, 0.95, between(0, 1)),
                 (double, epsilon, 1e-7, non_negative), (std::optional<double>, weight_decay, {}, non_negative),
                 LAMINA_OPTIMIZER_ROWS)
};
struct Adadelta : Optimizer {
  explicit Adadelta(const AdadeltaOptions& options = {});
};

struct AdafactorOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_2_decay, -0.8),
                 (double, epsilon_1, 1e-30, non_negative), (double, epsilon_2, 1e-3, non_negative),
                 (double, clip_threshold, 1, positive), (bool, relative_step, true),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Adafactor : Optimizer {
  explicit Adafactor(const AdafactorOptions& options = {});
};

struct AdagradOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, initial_accumulator_value, 0.1, non_negative),
                 (double, epsilon, 1e-7, non_negative), (std::optional<double>, weight_decay, {}, non_negative),
                 LAMINA_OPTIMIZER_ROWS)
};
struct Adagrad : Optimizer {
  explicit Adagrad(const AdagradOptions& options = {});
};

struct AdamaxOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_1, 0.9, fraction),
                 (double, beta_2, 0.999, fraction), (double, epsilon, 1e-7, non_negative),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Adamax : Optimizer {
  explicit Adamax(const AdamaxOptions& options = {});
};

struct FtrlOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, learning_rate_power, -0.5),
                 (double, initial_accumulator_value, 0.1, non_negative),
                 (double, l1_regularization_strength, 0, non_negative),
                 (double, l2_regularization_strength, 0, non_negative),
                 (double, l2_shrinkage_regularization_strength, 0, non_negative), (double, beta, 0, non_negative),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Ftrl : Optimizer {
  explicit Ftrl(const FtrlOptions& options = {});
};

struct LambOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_1, 0.9, fraction),
                 (double, beta_2, 0.999, fraction), (double, epsilon, 1e-7, non_negative),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Lamb : Optimizer {
  explicit Lamb(const LambOptions& options = {});
};

struct LionOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_1, 0.9, positive, between(0, 1)),
                 (double, beta_2, 0.99, between(0, 1)), (std::optional<double>, weight_decay, {}, non_negative),
                 LAMINA_OPTIMIZER_ROWS)
};
struct Lion : Optimizer {
  explicit Lion(const LionOptions& options = {});
};

struct MuonOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, adam_beta_1, 0.9, fraction),
                 (double, adam_beta_2, 0.999, fraction),
                 (std::optional<double>, adam_weight_decay, 0.004, non_negative), (double, epsilon, 1e-7, non_negative),
                 (std::optional<double>, weight_decay, 0.004, non_negative), LAMINA_OPTIMIZER_ROWS,
                 (std::vector<std::string>, exclude_layers, {}), (bool, exclude_embeddings, true),
                 (double, muon_a, 3.4445), (double, muon_b, -4.775), (double, muon_c, 2.0315),
                 (double, adam_lr_ratio, 1, non_negative), (double, momentum, 0.95, between(0, 1)),
                 (int, ns_steps, 5, between(0, 1000)), (bool, nesterov, true),
                 (std::optional<double>, rms_rate, 0.2, non_negative))
};
/// Orthogonalized momentum for matrices, and Adam for other weights, embeddings and `exclude_layers`.
struct Muon : Optimizer {
  explicit Muon(const MuonOptions& options = {});
};

struct NadamOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, beta_1, 0.9, fraction),
                 (double, beta_2, 0.999, fraction), (double, epsilon, 1e-7, non_negative),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct Nadam : Optimizer {
  explicit Nadam(const NadamOptions& options = {});
};

struct RMSpropOptions {
  LAMINA_OPTIONS((LearningRate, learning_rate, 0.001), (double, rho, 0.9, between(0, 1)),
                 (double, momentum, 0, between(0, 1)), (double, epsilon, 1e-7, non_negative), (bool, centered, false),
                 (std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};
struct RMSprop : Optimizer {
  explicit RMSprop(const RMSpropOptions& options = {});
};

struct LossScaleOptimizerOptions {
  LAMINA_OPTIONS((std::optional<Optimizer>, inner_optimizer, {}, required), (double, initial_scale, 32768, positive),
                 (int, dynamic_growth_steps, 2000, positive), (std::string, name, {}))
};
/// Scales the loss, so that small gradients survive in float16. A step whose gradients are not finite is left out, and
/// halves the scale; `dynamic_growth_steps` good steps in a row double it. It shares the inner optimizer's state.
struct LossScaleOptimizer : Optimizer {
  explicit LossScaleOptimizer(const LossScaleOptimizerOptions& options);
};

}  // namespace lamina
