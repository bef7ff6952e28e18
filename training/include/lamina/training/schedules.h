#pragma once

#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>
#include <lamina/graph/tensor.h>

#include <functional>

namespace lamina {

/// A learning rate that follows from the number of steps made. It is written in ops, so it is part of the compiled
/// step.
class LearningRateSchedule {
 public:
  /// Gives the rate, a scalar, for a step: a float32 scalar that counts from 0.
  using Rate = std::function<Tensor(const Tensor& step)>;

  /// Makes your own schedule. `description` is what a saved model holds; add its class to `schedule_registry` to load
  /// that.
  LearningRateSchedule(Config description, Rate rate) : description_(std::move(description)), rate_(std::move(rate)) {}
  static LearningRateSchedule from_config(const Config& config);

  Tensor operator()(const Tensor& step) const;
  const Config& config() const { return description_; }

 private:
  Config description_;
  Rate rate_;
};

Registry<LearningRateSchedule>& schedule_registry();

/// An optimizer's learning rate: a number or a schedule.
struct LearningRate {
  LearningRate(double value = 0) : value(value) {}
  LearningRate(const LearningRateSchedule& schedule) : schedule(schedule) {}
  static LearningRate from_config(const Config& config);
  Config config() const { return schedule ? schedule->config() : Config(value); }

  double value = 0;
  std::optional<LearningRateSchedule> schedule;
};

namespace schedules {

struct DecayOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, initial_learning_rate, {}, required, non_negative, "The rate at step 0."),
      (double, decay_steps, {}, required, positive, "The number of steps in one period of decay."),
      (std::optional<double>, decay_rate, {}, required, non_negative,
       "The decay for each period, as a factor (ExponentialDecay) or added to the divisor (InverseTimeDecay)."),
      (bool, staircase, false, "Changes the rate only at the end of each period, not at every step."),
      (std::string, name, {}, "The name that saved models store for the schedule."))
};
/// The rate is initial_learning_rate * decay_rate ^ (step / decay_steps).
struct ExponentialDecay : LearningRateSchedule {
  explicit ExponentialDecay(const DecayOptions& options);
};
/// The rate is initial_learning_rate / (1 + decay_rate * step / decay_steps).
struct InverseTimeDecay : LearningRateSchedule {
  explicit InverseTimeDecay(const DecayOptions& options);
};

struct PiecewiseConstantDecayOptions {
  LAMINA_OPTIONS(  //
      (std::vector<double>, boundaries, {}, required, "The last step of each stretch, in rising order."),
      (std::vector<double>, values, {}, required, non_negative,
       "The rate of each stretch, and one more for all later steps."),
      (std::string, name, "PiecewiseConstant", "The name that saved models store for the schedule."))
};
/// Each value holds up to its boundary, inclusive, and the last one from then on.
struct PiecewiseConstantDecay : LearningRateSchedule {
  explicit PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options);
};

struct PolynomialDecayOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, initial_learning_rate, {}, required, non_negative, "The rate at step 0."),
      (double, decay_steps, {}, required, positive, "The steps until the rate reaches end_learning_rate."),
      (double, end_learning_rate, 1e-4, non_negative, "The rate at the end of the decay."),
      (double, power, 1, non_negative, "The polynomial's exponent; 1 gives a straight line."),
      (bool, cycle, false, "Raises the rate and decays again every decay_steps, instead of staying at the end."),
      (std::string, name, {}, "The name that saved models store for the schedule."))
};
/// The rate falls to `end_learning_rate` over `decay_steps`, along a polynomial of the degree `power`.
struct PolynomialDecay : LearningRateSchedule {
  explicit PolynomialDecay(const PolynomialDecayOptions& options);
};

struct CosineDecayOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, initial_learning_rate, {}, required, non_negative, "The rate at step 0."),
      (double, decay_steps, {}, required, positive, "The steps that the decay takes, after any warmup."),
      (double, alpha, 0, non_negative, "The final rate, as a share of the rate at which the decay starts."),
      (std::string, name, {}, "The name that saved models store for the schedule."),
      (std::optional<double>, warmup_target, {}, non_negative,
       "The rate that a linear warmup reaches before the decay; null gives no warmup."),
      (double, warmup_steps, 0, non_negative, "The steps that the warmup takes, if there is a warmup_target."))
};
/// The rate falls along half a cosine. With a `warmup_target`, a straight line up to that comes first.
struct CosineDecay : LearningRateSchedule {
  explicit CosineDecay(const CosineDecayOptions& options);
};

struct CosineDecayRestartsOptions {
  LAMINA_OPTIONS(  //
      (std::optional<double>, initial_learning_rate, {}, required, non_negative, "The rate at step 0."),
      (double, first_decay_steps, {}, required, positive, "The steps until the first restart."),
      (double, t_mul, 2, positive, "Each cosine lasts this many times as long as the one before."),
      (double, m_mul, 1, non_negative, "Each cosine is this many times as high as the one before."),
      (double, alpha, 0, non_negative, "The lowest rate, as a share of initial_learning_rate."),
      (std::string, name, "SGDRDecay", "The name that saved models store for the schedule."))
};
/// The rate falls along half a cosine, and then starts over, again and again.
struct CosineDecayRestarts : LearningRateSchedule {
  explicit CosineDecayRestarts(const CosineDecayRestartsOptions& options);
};

}  // namespace schedules
}  // namespace lamina
