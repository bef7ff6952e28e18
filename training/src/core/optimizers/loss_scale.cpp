// LossScaleOptimizer's own part. step.cpp divides by the scale and leaves steps out.

#include "core/optimizers/loss_scale.h"

#include <lamina/graph/gradient.h>

#include "core/optimizers/state.h"

namespace lamina {
namespace {

constexpr auto class_name = "LossScaleOptimizer";
/// Gradients of zero would let the scale grow to infinity, from where halving does not bring it back.
constexpr double largest_scale = 0x1p127;

/// LossScaleOptimizerOptions as a config has them: an Optimizer has no default value to read into.
struct WrittenOptions {
  LAMINA_OPTIONS(  //
      (Config, inner_optimizer, {}, required, "The optimizer that updates the weights."),
      (double, initial_scale, LossScaleOptimizerOptions().initial_scale, positive,
       "The factor by which the loss is multiplied at first."),
      (int, dynamic_growth_steps, LossScaleOptimizerOptions().dynamic_growth_steps, positive,
       "The scale doubles after this many finite steps in a row."),
      (std::string, name, {}, "The name that saved models store for the optimizer."))

  /// Earlier versions of Keras wrote these, though only the inner optimizer's count.
  static Config unsupported() {
    Config idle = write_options(detail::OptimizerSettings{});
    for (const char* key : {"name", "exclude_from_weight_decay"}) idle.take(key);
    idle.set("dynamic", true);
    return idle;
  }
};

const Optimizer& checked_inner(const LossScaleOptimizerOptions& options) {
  check_options(options, class_name);
  require(options.inner_optimizer.has_value() && options.inner_optimizer->loss_scale() == nullptr,
          "{}'s 'inner_optimizer' cannot be another {}.", class_name, class_name);
  require(options.initial_scale >= std::numeric_limits<float>::min() && options.initial_scale <= largest_scale,
          "{}'s 'initial_scale' must be within the range of float32, got {}.", class_name, options.initial_scale);
  return *options.inner_optimizer;
}

}  // namespace

namespace detail {

LossScale::LossScale(const LossScaleOptimizerOptions& options)
    : name(options.name.empty() ? "loss_scale_optimizer" : options.name),
      initial_scale(options.initial_scale),
      growth_steps(options.dynamic_growth_steps),
      good_steps(state_variable(tensor(0, DType::int32), "step_counter")),
      scale(state_variable(tensor(initial_scale), "dynamic_scale")) {}

void LossScale::adjust(const Tensor& is_finite) const {
  const Tensor before = scale, count = good_steps + 1, grows = count >= growth_steps;
  scale.assign(ops::where(is_finite, ops::where(grows, ops::minimum(before * 2, largest_scale), before), before * 0.5));
  good_steps.assign(ops::where(ops::logical_and(is_finite, ops::logical_not(grows)), count, 0));
}

void LossScale::reset() const {
  good_steps.assign(0);
  scale.assign(initial_scale);
}

Config LossScale::config(Config inner_optimizer) const {
  return Config::object("optimizers", class_name,
                        write_options(WrittenOptions{std::move(inner_optimizer), initial_scale, growth_steps, name}));
}

Tensor all_finite(const Tensors& gradients) {
  // A product with zero is NaN for just these values, and the sum of zeros cannot overflow.
  Tensor total = tensor(0);
  for (const Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    const std::optional<SparseRows> sparse = sparse_rows(gradient);
    total = total + ops::cast(ops::sum((sparse ? sparse->rows : gradient) * 0), DType::float32);
  }
  return ops::equal(total, 0);
}

void add_loss_scale_optimizer(Registry<Optimizer>& registry) {
  const auto make = [](const Config& arguments) -> Optimizer {
    const auto given = read_options<WrittenOptions>(arguments, class_name);
    return LossScaleOptimizer(
        {Optimizer::from_config(given.inner_optimizer), given.initial_scale, given.dynamic_growth_steps, given.name});
  };
  registry.add(class_name, make, [] {
    ArgumentList arguments = arguments_of<WrittenOptions>();
    arguments.at(0).type = &typeid(Optimizer);
    return arguments;
  });
}

}  // namespace detail

Optimizer::Optimizer(const Optimizer& inner, std::shared_ptr<const detail::LossScale> loss_scale)
    : state_(inner.state_), loss_scale_(std::move(loss_scale)) {}

LossScaleOptimizer::LossScaleOptimizer(const LossScaleOptimizerOptions& options)
    : Optimizer(checked_inner(options), std::make_shared<const detail::LossScale>(options)) {}

}  // namespace lamina
