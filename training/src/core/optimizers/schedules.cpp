#include <lamina/graph/internal/base.h>
#include <lamina/graph/ops.h>
#include <lamina/training/schedules.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lamina {
namespace schedules {
namespace {

Tensor periods_at(const Tensor& step, const DecayOptions& options) {
  const Tensor periods = step / options.decay_steps;
  return options.staircase ? ops::floor(periods) : periods;
}

/// From 1 at the fraction 0, down to 0 at 1.
Tensor half_cosine(const Tensor& fraction) { return 0.5 * (1 + ops::cos(std::numbers::pi * fraction)); }

// The first rate is required, so it is there.
double start_of(const auto& options) { return options.initial_learning_rate.value_or(0); }

Tensor exponential(const DecayOptions& options, const Tensor& step) {
  return start_of(options) * ops::power(options.decay_rate.value_or(0), periods_at(step, options));
}

Tensor inverse_time(const DecayOptions& options, const Tensor& step) {
  return start_of(options) / (1 + options.decay_rate.value_or(0) * periods_at(step, options));
}

Tensor piecewise(const PiecewiseConstantDecayOptions& options, const Tensor& step) {
  Tensor rate = tensor(options.values[0]);
  for (size_t i = 0; i < options.boundaries.size(); ++i)
    rate = ops::where(step > options.boundaries[i], options.values[i + 1], rate);
  return rate;
}

Tensor polynomial(const PolynomialDecayOptions& options, const Tensor& step) {
  const Tensor periods = step / options.decay_steps;
  const Tensor periods_begun = ops::maximum(-ops::floor(-periods), 1);
  const Tensor fraction = options.cycle ? periods / periods_begun : ops::minimum(periods, 1);
  return (start_of(options) - options.end_learning_rate) * ops::power(1 - fraction, options.power) +
         options.end_learning_rate;
}

Tensor cosine(const CosineDecayOptions& options, const Tensor& step) {
  const double start = start_of(options), peak = options.warmup_target.value_or(start);
  const double warmup = options.warmup_target ? options.warmup_steps : 0;
  const Tensor fraction = ops::minimum((step - warmup) / options.decay_steps, 1);
  Tensor decayed = peak * ((1 - options.alpha) * half_cosine(fraction) + options.alpha);
  if (warmup == 0) return decayed;
  return ops::where(step < warmup, start + (peak - start) * (step / warmup), decayed);
}

Tensor cosine_restarts(const CosineDecayRestartsOptions& options, const Tensor& step) {
  const double growth = options.t_mul;
  const Tensor time = step / options.first_decay_steps;
  Tensor restarts = ops::floor(time), fraction = time - restarts;
  if (growth != 1) {
    const auto time_of = [&](const Tensor& restart) { return (1 - ops::power(growth, restart)) / (1 - growth); };
    // On a restart's very step the logarithm may round either way, so it only finds the nearest restart.
    const Tensor nearest = ops::floor(ops::log(1 - time * (1 - growth)) / std::log(growth) + 0.5);
    restarts = ops::where(time < time_of(nearest), nearest - 1, nearest);
    fraction = (time - time_of(restarts)) / ops::power(growth, restarts);
  }
  const Tensor height = ops::power(options.m_mul, restarts) * half_cosine(fraction);
  return start_of(options) * ((1 - options.alpha) * height + options.alpha);
}

template <Options T>
LearningRateSchedule built_in(const char* class_name, T options, Tensor (*rate)(const T&, const Tensor&)) {
  check_options(options, class_name);
  if (options.name.empty()) options.name = class_name;
  return {Config::object("optimizers.schedules", class_name, write_options(options)),
          [options, rate](const Tensor& step) { return rate(options, step); }};
}

void add_built_ins(Registry<LearningRateSchedule>& registry) {
  using detail::add_class;
  add_class<CosineDecay, CosineDecayOptions>(registry, "CosineDecay");
  add_class<CosineDecayRestarts, CosineDecayRestartsOptions>(registry, "CosineDecayRestarts");
  add_class<ExponentialDecay, DecayOptions>(registry, "ExponentialDecay");
  add_class<InverseTimeDecay, DecayOptions>(registry, "InverseTimeDecay");
  add_class<PiecewiseConstantDecay, PiecewiseConstantDecayOptions>(registry, "PiecewiseConstantDecay");
  add_class<PolynomialDecay, PolynomialDecayOptions>(registry, "PolynomialDecay");
}

}  // namespace

ExponentialDecay::ExponentialDecay(const DecayOptions& options)
    : LearningRateSchedule(built_in("ExponentialDecay", options, exponential)) {}
InverseTimeDecay::InverseTimeDecay(const DecayOptions& options)
    : LearningRateSchedule(built_in("InverseTimeDecay", options, inverse_time)) {}
PolynomialDecay::PolynomialDecay(const PolynomialDecayOptions& options)
    : LearningRateSchedule(built_in("PolynomialDecay", options, polynomial)) {}
CosineDecay::CosineDecay(const CosineDecayOptions& options)
    : LearningRateSchedule(built_in("CosineDecay", options, cosine)) {}
CosineDecayRestarts::CosineDecayRestarts(const CosineDecayRestartsOptions& options)
    : LearningRateSchedule(built_in("CosineDecayRestarts", options, cosine_restarts)) {}

PiecewiseConstantDecay::PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options)
    : LearningRateSchedule(built_in("PiecewiseConstantDecay", options, piecewise)) {
  require(options.values.size() == options.boundaries.size() + 1,
          "PiecewiseConstantDecay needs one more of 'values' than of 'boundaries', got {} and {}.",
          options.values.size(), options.boundaries.size());
  require(std::is_sorted(options.boundaries.begin(), options.boundaries.end()),
          "PiecewiseConstantDecay's 'boundaries' must rise, got {}.", options.boundaries);
}

}  // namespace schedules

Registry<LearningRateSchedule>& schedule_registry() {
  static Registry<LearningRateSchedule> registry("schedule", schedules::add_built_ins);
  return registry;
}

LearningRateSchedule LearningRateSchedule::from_config(const Config& config) {
  return schedule_registry().make(config);
}

Tensor LearningRateSchedule::operator()(const Tensor& step) const {
  Tensor rate = rate_(ops::cast(step, DType::float32));
  require(rate.shape() == step.shape(), "the schedule {} must give one rate for a step, got shape {}.",
          description_.class_name(), rate.shape());
  return rate;
}

LearningRate LearningRate::from_config(const Config& config) {
  if (config.is_map() || (config.is_text() && schedule_registry().contains(config.as_text())))
    return LearningRateSchedule::from_config(config);
  const double value = config.as_real();
  require(value >= 0 && std::isfinite(value), "it must be at least 0, got {}.", config);
  return value;
}

}  // namespace lamina
