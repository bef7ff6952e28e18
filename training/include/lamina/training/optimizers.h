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
    /// The update's number, counted from 1.
    Tensor number;
  };
  /// Gives the new weight, and then its new slots.
  using Rule = std::function<Tensors(const Step&)>;

  /// Makes the optimizer of this Keras name, such as "adam".
  Optimizer(const char* name);
  /// Makes your own optimizer. Each weight gets these slots, which start at zero. `description` is
  /// `{Class: {arguments}}` with a `learning_rate`, and with `weight_decay` and those of LAMINA_OPTIMIZER_ROWS if you
  /// want them. Add its class to `optimizer_registry` to load models that were saved with it.
  Optimizer(Config description, const std::vector<std::string>& slot_names, Rule rule);
  static Optimizer from_config(const Config& config);

  /// Makes one step. A weight whose gradient is undefined stays as it is.
  void apply(const Tensors& gradients, const Variables& weights) const;
  /// The loss to differentiate for `apply`: times `loss_scale_factor` or a LossScaleOptimizer's scale.
  Tensor scale_loss(const Tensor& loss) const;
  /// Spares more weights from decay: these, and those whose name holds a match of one of these regular expressions.
  /// Call it before the first `apply`.
  void exclude_from_weight_decay(const Variables& weights, const std::vector<std::string>& names = {}) const;
  /// With `use_ema`, replaces the trainable ones among these weights by their averages. `fit` ends with it.
  void finalize_variable_values(const Variables& weights) const;

  /// The learning rate as a variable. Assigning to it takes effect at the next step, without a new trace. It is refused
  /// if the rate is a schedule.
  const Variable& learning_rate() const;
  /// The learning rate of the next step, from a schedule too.
  Tensor current_learning_rate() const;
  /// The number of calls of `apply`, also those that only accumulate.
  const Variable& iterations() const;
  /// A weight's slots, which are made when they are first needed: the rule's, then any average and accumulator.
  Variables slots(const Variable& weight) const;
  bool has_slots(const Variable& weight) const;
  /// The optimizer's class and options, with the present learning rate.
  Config config() const;

  detail::OptimizerState& state() const { return *state_; }
  /// The dynamic loss scale; null unless this is a LossScaleOptimizer.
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
#define LAMINA_OPTIMIZER_ROWS                                                                                 \
  (std::optional<double>, clipnorm, {}, non_negative, "Caps the norm of each weight's gradient."),            \
      (std::optional<double>, clipvalue, {}, non_negative, "Caps the size of each value of a gradient."),     \
      (std::optional<double>, global_clipnorm, {}, non_negative, "Caps the norm of all gradients together."), \
      (bool, use_ema, false, "Keeps a moving average of each weight, which replaces it when fit ends."),      \
      (double, ema_momentum, 0.99, between(0, 1), "The share of that moving average that each step keeps."),  \
      (std::optional<int>, ema_overwrite_frequency, {}, non_negative,                                         \
       "With use_ema, also replaces the weights by their averages every this many updates."),                 \
      (std::optional<double>, loss_scale_factor, {}, positive,                                                \
       "Multiplies the loss and divides the gradients, so that small ones survive in float16."),              \
      (std::optional<int>, gradient_accumulation_steps, {}, non_negative,                                     \
       "Updates the weights only once in this many steps, by the mean of their gradients."),                  \
      (std::string, name, {}, "The name that saved models store for the optimizer."),                         \
      (std::vector<std::string>, exclude_from_weight_decay, {},                                               \
       "Regular expressions for the names of weights that do not decay, such as bias.")

struct SGDOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.01, "Scales each update of the weights."),
      (double, momentum, 0, between(0, 1), "The share of the last update that carries over into the next."),
      (bool, nesterov, false, "Looks one step ahead along the momentum (Nesterov's method)."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Stochastic gradient descent, with optional momentum.
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});
};

struct AdamOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_1, 0.9, fraction, "The share of the gradients' moving average that each update keeps."),
      (double, beta_2, 0.999, fraction, "The share of the squared gradients' average that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (bool, amsgrad, false, "Divides by the largest average of squared gradients so far (AMSGrad)."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Scales each weight's step by moving averages of its gradient and of its squared gradient.
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});
};

struct AdamWOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, weight_decay, 0.004, non_negative, "Each update shrinks weights by this times the rate."),
      (double, beta_1, 0.9, fraction, "The share of the gradients' moving average that each update keeps."),
      (double, beta_2, 0.999, fraction, "The share of the squared gradients' average that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (bool, amsgrad, false, "Divides by the largest average of squared gradients so far (AMSGrad)."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Adam with decoupled weight decay, which is on by default.
struct AdamW : Optimizer {
  explicit AdamW(const AdamWOptions& options = {});
};

struct AdadeltaOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, rho, 0.95, between(0, 1), "The share of the averages of squares that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to both averages of squares; it sets the first steps' size."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Scales each step by the ratio of the recent steps' size to the recent gradients'.
struct Adadelta : Optimizer {
  explicit Adadelta(const AdadeltaOptions& options = {});
};

struct AdafactorOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_2_decay, -0.8, "Update t keeps 1 - t^beta_2_decay of the squared gradients' average."),
      (double, epsilon_1, 1e-30, non_negative, "Added to the squared gradients to avoid dividing by zero."),
      (double, epsilon_2, 1e-3, non_negative, "The least size assumed of a weight, to which its step is scaled."),
      (double, clip_threshold, 1, positive, "Caps the root mean square of the normalized gradient."),
      (bool, relative_step, true, "Changes nothing: as in Keras, update t's rate is always at most 1 / sqrt(t)."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Saves memory by keeping a matrix's squared gradients only as averages of its rows and of its columns.
struct Adafactor : Optimizer {
  explicit Adafactor(const AdafactorOptions& options = {});
};

struct AdagradOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, initial_accumulator_value, 0.1, non_negative, "The first value of the sums of squared gradients."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Divides each step by the root of the sum of all squared gradients so far.
struct Adagrad : Optimizer {
  explicit Adagrad(const AdagradOptions& options = {});
};

struct AdamaxOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_1, 0.9, fraction, "The share of the gradients' moving average that each update keeps."),
      (double, beta_2, 0.999, fraction, "The share of the gradients' running peak that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Adam with a decaying maximum of the absolute gradient in place of the average of its square.
struct Adamax : Optimizer {
  explicit Adamax(const AdamaxOptions& options = {});
};

struct FtrlOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, learning_rate_power, -0.5, "The rate follows the summed squared gradients to this power, 0 or below."),
      (double, initial_accumulator_value, 0.1, non_negative, "The first value of the sums of squared gradients."),
      (double, l1_regularization_strength, 0, non_negative, "The L1 penalty, which drives weights to exactly 0."),
      (double, l2_regularization_strength, 0, non_negative, "The L2 penalty that damps each weight's solution."),
      (double, l2_shrinkage_regularization_strength, 0, non_negative,
       "The L2 penalty that is added to the gradient, and so shrinks the weights."),
      (double, beta, 0, non_negative, "Added to the divisor of the rate, which damps the first steps."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Follow the Regularized Leader, for shallow models with many sparse features.
struct Ftrl : Optimizer {
  explicit Ftrl(const FtrlOptions& options = {});
};

struct LambOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_1, 0.9, fraction, "The share of the gradients' moving average that each update keeps."),
      (double, beta_2, 0.999, fraction, "The share of the squared gradients' average that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Adam whose step for each weight tensor is scaled to that tensor's norm, for large batches.
struct Lamb : Optimizer {
  explicit Lamb(const LambOptions& options = {});
};

struct LionOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_1, 0.9, positive, between(0, 1),
       "The momentum's share, against the gradient's, in the direction of an update."),
      (double, beta_2, 0.99, between(0, 1), "The share of the momentum that each update keeps."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Steps by the sign of a momentum, so it keeps one state for each weight where Adam keeps two.
struct Lion : Optimizer {
  explicit Lion(const LionOptions& options = {});
};

struct MuonOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, adam_beta_1, 0.9, fraction, "Adam's beta_1, for the weights that are left to Adam."),
      (double, adam_beta_2, 0.999, fraction, "Adam's beta_2, for the weights that are left to Adam."),
      (std::optional<double>, adam_weight_decay, 0.004, non_negative,
       "The weight decay of the weights that are left to Adam; null gives none."),
      (double, epsilon, 1e-7, non_negative, "Adam's epsilon, for the weights that are left to Adam."),
      (std::optional<double>, weight_decay, 0.004, non_negative,
       "Each update shrinks the orthogonalized matrices by this times the rate."),
      LAMINA_OPTIMIZER_ROWS,
      (std::vector<std::string>, exclude_layers, {},
       "Regular expressions for the paths of weights to leave to Adam, such as head/kernel."),
      (bool, exclude_embeddings, true, "Leaves weights with 'embedding' in their path to Adam."),
      (double, muon_a, 3.4445, "The linear coefficient of the Newton-Schulz iteration."),
      (double, muon_b, -4.775, "The cubic coefficient of the Newton-Schulz iteration."),
      (double, muon_c, 2.0315, "The fifth-power coefficient of the Newton-Schulz iteration."),
      (double, adam_lr_ratio, 1, non_negative, "Adam's learning rate, as a multiple of learning_rate."),
      (double, momentum, 0.95, between(0, 1), "The share of the momentum that each update keeps."),
      (int, ns_steps, 5, between(0, 1000), "The Newton-Schulz iterations that orthogonalize each update."),
      (bool, nesterov, true, "Looks one step ahead along the momentum (Nesterov's method)."),
      (std::optional<double>, rms_rate, 0.2, non_negative,
       "Scales a matrix's update by this times the square root of its longer side; null leaves it unscaled."))
};
/// Uses orthogonalized momentum for matrices, and Adam for other weights, embeddings and `exclude_layers`.
struct Muon : Optimizer {
  explicit Muon(const MuonOptions& options = {});
};

struct NadamOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, beta_1, 0.9, fraction, "The share of the gradients' moving average that each update keeps."),
      (double, beta_2, 0.999, fraction, "The share of the squared gradients' average that each update keeps."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Adam with Nesterov momentum.
struct Nadam : Optimizer {
  explicit Nadam(const NadamOptions& options = {});
};

struct RMSpropOptions {
  LAMINA_OPTIONS(  //
      (LearningRate, learning_rate, 0.001, "Scales each update of the weights."),
      (double, rho, 0.9, between(0, 1), "The share of the squared gradients' average that each update keeps."),
      (double, momentum, 0, between(0, 1), "The share of the last update that carries over into the next."),
      (double, epsilon, 1e-7, non_negative, "Added to the divisor to avoid dividing by zero."),
      (bool, centered, false, "Divides by the gradients' standard deviation, not their root mean square."),
      (std::optional<double>, weight_decay, {}, non_negative, "Each update shrinks weights by this times the rate."),
      LAMINA_OPTIMIZER_ROWS)
};
/// Divides each step by the root of a moving average of the squared gradient.
struct RMSprop : Optimizer {
  explicit RMSprop(const RMSpropOptions& options = {});
};

struct LossScaleOptimizerOptions {
  LAMINA_OPTIONS(  //
      (std::optional<Optimizer>, inner_optimizer, {}, required, "The optimizer that updates the weights."),
      (double, initial_scale, 32768, positive, "The factor by which the loss is multiplied at first."),
      (int, dynamic_growth_steps, 2000, positive, "The scale doubles after this many finite steps in a row."),
      (std::string, name, {}, "The name that saved models store for the optimizer."))
};
/// Scales the loss, so that small gradients survive in float16. A step whose gradients are not finite is left out, and
/// halves the scale; `dynamic_growth_steps` good steps in a row double it. It shares the inner optimizer's state.
struct LossScaleOptimizer : Optimizer {
  explicit LossScaleOptimizer(const LossScaleOptimizerOptions& options);
};

}  // namespace lamina
