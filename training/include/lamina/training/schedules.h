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
  /// From a float32 scalar that counts from 0, to a scalar.
  using Rate = std::function<Tensor(const Tensor& step)>;

  /// Your own. `description` is what a saved model holds; add its class to `schedule_registry` to load that.
  LearningRateSchedule(Config description, Rate rate) : description_(std::move(description)), rate_(std::move(rate)) {}
  static LearningRateSchedule from_config(const Config& config);

  Tensor operator()(const Tensor& step) const;
  const Config& config() const { return description_; }

 private:
  Config description_;
  Rate rate_;
};

Registry<LearningRateSchedule>& schedule_registry();

/// A number or a schedule.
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
  LAMINA_OPTIONS((std::optional<double>, initial_learning_rate, {}, required, non_negative),
                 (double, decay_steps, {}, required, positive),
                 (std::optional<double>, decay_rate, {}, required, non_negative), (bool, staircase, false),
                 (std::string, name, {}))
};
/// initial_learning_rate * decay_rate ^ (step / decay_steps)
struct ExponentialDecay : LearningRateSchedule {
  explicit ExponentialDecay(const DecayOptions& options);
};
/// initial_learning_rate / (1 + decay_rate * step / decay_steps)
struct InverseTimeDecay : LearningRateSchedule {
  explicit InverseTimeDecay(const DecayOptions& options);
};

struct PiecewiseConstantDecayOptions {
  LAMINA_OPTIONS((std::vector<double>, boundaries, {}, required),
                 (std::vector<double>, values, {}, required, non_negative), (std::string, name, "PiecewiseConstant"))
};
/// Each value holds up to its boundary, inclusive, and the last one from then on.
struct PiecewiseConstantDecay : LearningRateSchedule {
  explicit PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options);
};

struct PolynomialDecayOptions {
  LAMINA_OPTIONS((std::optional<double>, initial_learning_rate, {}, required, non_negative),
                 (double, decay_steps, {}, required, positive), (double, end_learning_rate, 1e-4, non_negative),
                 (double, power, 1, non_negative), (bool, cycle, false), (std::string, name, {}))
};
struct PolynomialDecay : LearningRateSchedule {
  explicit PolynomialDecay(const PolynomialDecayOptions& options);
};

struct CosineDecayOptions {
  LAMINA_OPTIONS((std::optional<double>, initial_learning_rate, {}, required, non_negative),
                 (double, decay_steps, {}, required, positive), (double, alpha, 0, non_negative),
                 (std::string, name, {}), (std::optional<double>, warmup_target, {}, non_negative),
                 (double, warmup_steps, 0, non_negative))
};
/// Half a cosine, down to `alpha` times its start. With a `warmup_target`, a straight line up to that comes first.
struct CosineDecay : LearningRateSchedule {
  explicit CosineDecay(const CosineDecayOptions& options);
};

struct CosineDecayRestartsOptions {
  LAMINA_OPTIONS((std::optional<double>, initial_learning_rate, {}, required, non_negative),
                 (double, first_decay_steps, {}, required, positive), (double, t_mul, 2, positive),
                 (double, m_mul, 1, non_negative), (double, alpha, 0, non_negative), (std::string, name, "SGDRDecay"))
};
/// Half cosines, each `t_mul` times as long and `m_mul` times as high as the one before.
struct CosineDecayRestarts : LearningRateSchedule {
  explicit CosineDecayRestarts(const CosineDecayRestartsOptions& options);
};

}  // namespace schedules
}  // namespace lamina
