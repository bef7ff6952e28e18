#include <lamina/graph/detail/logits.h>
#include <lamina/layers/detail/inspect.h>
#include <lamina/training/losses.h>

#include "targets.h"
#include "weighting.h"

namespace lamina {
namespace {

// Keras's backend epsilon, to which it clips probabilities.
constexpr double epsilon = 1e-7;

Tensor clipped(const Tensor& probabilities) { return ops::clip(probabilities, epsilon, 1 - epsilon); }

/// Undefined if `y_pred` holds probabilities that did not come straight from `activation`.
Tensor logits_behind(const Tensor& y_pred, bool from_logits, std::string_view activation) {
  const Tensor logits = detail::logits_of(y_pred, activation);
  return logits.defined() || !from_logits ? logits : y_pred;
}

/// A softmax's logits count only if it ran over the axis of the classes.
Tensor class_logits(const Tensor& y_pred, bool from_logits, int axis) {
  if (y_pred.shape().axis(axis) == y_pred.rank() - 1) return logits_behind(y_pred, from_logits, "softmax");
  return from_logits ? y_pred : Tensor();
}

Tensor binary_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options) {
  const Tensor logits = logits_behind(y_pred, options.from_logits, "sigmoid");
  auto [targets, x] = detail::aligned(y_true, logits.defined() ? logits : y_pred);
  if (options.label_smoothing > 0) targets = targets * (1 - options.label_smoothing) + options.label_smoothing / 2;
  const Tensor if_one = logits.defined() ? ops::softplus(-x) : -ops::log(clipped(x));
  const Tensor if_zero = logits.defined() ? ops::softplus(x) : -ops::log(1 - clipped(x));
  return ops::mean(targets * if_one + (1 - targets) * if_zero, {.axis = options.axis});
}

Tensor categorical_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options) {
  require(y_true.rank() != y_pred.rank() - 1,
          "the targets have shape {}, but the output has {}. For class numbers, use sparse_categorical_crossentropy.",
          y_true.shape(), y_pred.shape());
  const Tensor logits = class_logits(y_pred, options.from_logits, options.axis);
  auto [targets, x] = detail::aligned(y_true, logits.defined() ? logits : y_pred);
  targets = ops::moveaxis(targets, options.axis, -1);
  x = ops::moveaxis(x, options.axis, -1);
  if (options.label_smoothing > 0)
    targets = targets * (1 - options.label_smoothing) + options.label_smoothing / ops::size(x, -1, x.dtype());
  if (logits.defined()) return ops::softmax_cross_entropy(x, targets);
  return -ops::sum(targets * ops::log(clipped(x / ops::sum(x, {.axis = -1, .keepdims = true}))), {.axis = -1});
}

Tensor sparse_crossentropy(const Tensor& y_true, const Tensor& y_pred, const SparseCrossentropyOptions& options) {
  const Tensor labels = detail::class_labels(y_true, y_pred, options.axis);
  const Tensor logits = class_logits(y_pred, options.from_logits, options.axis);
  return ops::sparse_softmax_cross_entropy(
      ops::moveaxis(logits.defined() ? logits : ops::log(clipped(y_pred)), options.axis, -1), labels);
}

Loss::Reduction reduction_named(const std::string& name) {
  if (name == "mean_with_sample_weight") return Loss::Reduction::mean_with_sample_weight;
  if (name == "none") return Loss::Reduction::none;
  return name == "sum" ? Loss::Reduction::sum : Loss::Reduction::mean;
}

template <class ClassOptions, class Function>
Loss built_in(const char* class_name, ClassOptions options, Function function, std::optional<int> class_axis = {}) {
  check_options(options, class_name);
  if (options.name.empty()) options.name = detail::snake_case(class_name);
  return {Config::object("losses", class_name, write_options(options)),
          [options, function](const Tensor& y_true, const Tensor& y_pred) { return function(y_true, y_pred, options); },
          {.reduction = reduction_named(options.reduction), .class_axis = class_axis}};
}

/// The mean, over the last axis, of `penalty` of the error.
auto mean_of(Tensor (*penalty)(const Tensor&)) {
  return [penalty](const Tensor& y_true, const Tensor& y_pred, const LossOptions&) {
    const auto [targets, predictions] = detail::aligned(y_true, y_pred);
    return ops::mean(penalty(predictions - targets), {.axis = -1});
  };
}

template <class Class, class ClassOptions>
void add_class(Registry<Loss>& registry, const char* name, std::initializer_list<const char*> aliases = {}) {
  registry.add(name,
               [name](const Config& arguments) -> Loss { return Class(read_options<ClassOptions>(arguments, name)); });
  registry.add_alias(detail::snake_case(name), name);
  for (const char* alias : aliases) registry.add_alias(alias, name);
}

void add_built_ins(Registry<Loss>& registry) {
  add_class<MeanSquaredError, LossOptions>(registry, "MeanSquaredError", {"mse", "MSE"});
  add_class<MeanAbsoluteError, LossOptions>(registry, "MeanAbsoluteError", {"mae", "MAE"});
  add_class<BinaryCrossentropy, CrossentropyOptions>(registry, "BinaryCrossentropy", {"bce", "BCE"});
  add_class<CategoricalCrossentropy, CrossentropyOptions>(registry, "CategoricalCrossentropy");
  add_class<SparseCategoricalCrossentropy, SparseCrossentropyOptions>(registry, "SparseCategoricalCrossentropy");
}

}  // namespace

Registry<Loss>& loss_registry() {
  static Registry<Loss> registry("loss", add_built_ins);
  return registry;
}

Loss::Loss(const char* name) : Loss(from_config(name)) {}
Loss::Loss(Config description, Values values) : Loss(std::move(description), std::move(values), {}) {}
Loss::Loss(Config description, Values values, Traits traits)
    : description_(std::move(description)), values_(std::move(values)), traits_(traits) {}
Loss Loss::from_config(const Config& config) { return loss_registry().make(config); }

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  using detail::lined_up;
  using detail::weighted;
  const Tensor each = detail::values_to_weigh(values_, y_true, y_pred, sample_weight);
  const Tensor mask = weighted(lined_up(y_pred.mask(), each), lined_up(each.mask(), each));
  const Tensor weights = weighted(lined_up(sample_weight, each), mask);
  Tensor terms = weighted(each, weights);
  if (traits_.reduction == Reduction::none) return terms;
  if (traits_.reduction == Reduction::sum) return ops::sum(terms);
  if (traits_.reduction == Reduction::mean_with_sample_weight && weights.defined())
    return detail::divide_or_zero(ops::sum(terms), ops::sum(weights));
  return mask.defined() ? detail::divide_or_zero(ops::mean(terms), ops::mean(mask)) : ops::mean(terms);
}

Config LossOptions::unsupported() { return Config::map({{"dtype", nullptr}}); }
Config CrossentropyOptions::unsupported() { return LossOptions::unsupported(); }
Config SparseCrossentropyOptions::unsupported() { return Config::map({{"dtype", nullptr}, {"ignore_class", nullptr}}); }

MeanSquaredError::MeanSquaredError(const LossOptions& options)
    : Loss(built_in("MeanSquaredError", options, mean_of(ops::square))) {}
MeanAbsoluteError::MeanAbsoluteError(const LossOptions& options)
    : Loss(built_in("MeanAbsoluteError", options, mean_of(ops::abs))) {}
BinaryCrossentropy::BinaryCrossentropy(const CrossentropyOptions& options)
    : Loss(built_in("BinaryCrossentropy", options, binary_crossentropy)) {}
CategoricalCrossentropy::CategoricalCrossentropy(const CrossentropyOptions& options)
    : Loss(built_in("CategoricalCrossentropy", options, categorical_crossentropy)) {}
SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options)
    : Loss(built_in("SparseCategoricalCrossentropy", options, sparse_crossentropy, options.axis)) {}

}  // namespace lamina
