#include <lamina/layers/detail/inspect.h>
#include <lamina/training/metrics.h>

#include "running_mean.h"
#include "targets.h"
#include "weighting.h"

namespace lamina {
namespace {

class MeanOfValues : public MetricBody {
 public:
  explicit MeanOfValues(Loss::Values values) : values_(std::move(values)) {}

  void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) override {
    const Tensor values = detail::values_to_weigh(values_, y_true, y_pred, sample_weight);
    const Tensor each = ops::cast(values, DType::float32);
    const Tensor weights =
        detail::weighted(detail::lined_up(sample_weight, each), detail::lined_up(y_pred.mask(), each));
    // Keras averages over each sample first, so that samples count alike whatever their size.
    const bool has_rows = each.rank() > 0 && !(sample_weight.defined() && sample_weight.rank() == 0);
    const Tensor samples = has_rows ? ops::size(each, 0, DType::float32) : tensor(1);
    if (!weights.defined()) return mean_.add(each.rank() > 1 ? ops::mean(each) * samples : ops::sum(each), samples);
    // Keras heeds the values' own mask only where there are weights.
    const Tensor counted = detail::weighted(weights, detail::lined_up(values.mask(), each));
    mean_.add(ops::mean(each * counted) * samples, ops::mean(counted) * samples);
  }
  Tensor result() const override { return mean_.result(); }
  Variables variables() const override { return {mean_.total, mean_.count}; }

 private:
  Loss::Values values_;
  detail::RunningMean mean_;
};

Tensor values_alone(const Tensor& values, const Tensor& y_pred) {
  require(!y_pred.defined(), "Mean takes the values of your own step, not targets and predictions.");
  return values;
}

Tensor exact_matches(const Tensor& y_true, const Tensor& y_pred) {
  const auto [targets, predictions] = detail::aligned(y_true, y_pred);
  return ops::equal(targets, predictions);
}

Loss::Values binary_matches(double threshold) {
  return [threshold](const Tensor& y_true, const Tensor& y_pred) {
    return exact_matches(y_true, ops::cast(y_pred > threshold, y_pred.dtype()));
  };
}

Tensor categorical_matches(const Tensor& y_true, const Tensor& y_pred) {
  const auto [targets, predictions] = detail::aligned(y_true, y_pred);
  return ops::equal(ops::argmax(targets), ops::argmax(predictions));
}

Tensor sparse_matches(const Tensor& y_true, const Tensor& y_pred) {
  return ops::equal(detail::class_labels(y_true, y_pred, -1), ops::argmax(y_pred));
}

Tensor matches_by_shape(const Tensor& y_true, const Tensor& y_pred) {
  require(y_true.rank() > 0 && y_pred.rank() > 0, "accuracy needs a batch of targets and predictions.");
  if (y_pred.rank() == 1 || y_pred.shape().back() == 1) return binary_matches(0.5)(y_true, y_pred);
  if (y_true.rank() < y_pred.rank() || y_true.shape().back() == 1) return sparse_matches(y_true, y_pred);
  return categorical_matches(y_true, y_pred);
}

Loss::Values values_of(const Loss& loss) {
  return [loss](const Tensor& y_true, const Tensor& y_pred) { return loss.values(y_true, y_pred); };
}

template <class ClassOptions>
Metric built_in(const char* class_name, ClassOptions options, Loss::Values values) {
  if (options.name.empty()) options.name = detail::snake_case(class_name);
  return {options.name, Config::object("metrics", class_name, write_options(options)), std::move(values)};
}

template <class Class, class ClassOptions = metrics::MetricOptions>
void add_class(Registry<Metric>& registry, const char* name) {
  registry.add(
      name, [name](const Config& arguments) -> Metric { return Class(read_options<ClassOptions>(arguments, name)); });
}

/// A metric that Keras knows as a function: it has no arguments, and is logged and saved as it was written.
void add_function(Registry<Metric>& registry, std::initializer_list<const char*> names, const Loss::Values& values) {
  for (const char* name : names) {
    registry.add(name, [name, values](const Config& arguments) {
      arguments.allow_only({}, name, "argument");
      return Metric(name, name, values);
    });
  }
}

void add_built_ins(Registry<Metric>& registry) {
  add_class<metrics::Accuracy>(registry, "Accuracy");
  add_class<metrics::BinaryAccuracy, metrics::BinaryAccuracyOptions>(registry, "BinaryAccuracy");
  add_class<metrics::CategoricalAccuracy>(registry, "CategoricalAccuracy");
  add_class<metrics::SparseCategoricalAccuracy>(registry, "SparseCategoricalAccuracy");
  add_class<metrics::MeanSquaredError>(registry, "MeanSquaredError");
  add_class<metrics::MeanAbsoluteError>(registry, "MeanAbsoluteError");
  add_function(registry, {"accuracy", "acc"}, matches_by_shape);
  add_function(registry, {"binary_accuracy"}, binary_matches(0.5));
  add_function(registry, {"categorical_accuracy"}, categorical_matches);
  add_function(registry, {"sparse_categorical_accuracy"}, sparse_matches);
  add_function(registry, {"mean_squared_error", "mse", "MSE"}, values_of("mse"));
  add_function(registry, {"mean_absolute_error", "mae", "MAE"}, values_of("mae"));
  for (const char* loss : {"binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"}) {
    add_function(registry, {loss}, values_of(loss));
  }
}

}  // namespace

Registry<Metric>& metric_registry() {
  static Registry<Metric> registry("metric", add_built_ins);
  return registry;
}

Metric::Metric(const char* name) : Metric(from_config(name)) {}
Metric::Metric(std::string name, Config description, std::shared_ptr<MetricBody> body)
    : name_(std::move(name)), description_(std::move(description)), body_(std::move(body)) {}
Metric::Metric(std::string name, Config description, Loss::Values values)
    : Metric(std::move(name), std::move(description), std::make_shared<MeanOfValues>(std::move(values))) {}
Metric Metric::from_config(const Config& config) { return metric_registry().make(config); }

void Metric::reset_state() const {
  for (const Variable& variable : variables()) variable.assign(0);
}

namespace metrics {

Config MetricOptions::unsupported() { return Config::map({{"dtype", "float32"}}); }
Config BinaryAccuracyOptions::unsupported() { return MetricOptions::unsupported(); }

Mean::Mean(const MetricOptions& options) : Metric(built_in("Mean", options, values_alone)) {}
Accuracy::Accuracy(const MetricOptions& options) : Metric(built_in("Accuracy", options, exact_matches)) {}
BinaryAccuracy::BinaryAccuracy(const BinaryAccuracyOptions& options)
    : Metric(built_in("BinaryAccuracy", options, binary_matches(options.threshold))) {}
CategoricalAccuracy::CategoricalAccuracy(const MetricOptions& options)
    : Metric(built_in("CategoricalAccuracy", options, categorical_matches)) {}
SparseCategoricalAccuracy::SparseCategoricalAccuracy(const MetricOptions& options)
    : Metric(built_in("SparseCategoricalAccuracy", options, sparse_matches)) {}
MeanSquaredError::MeanSquaredError(const MetricOptions& options)
    : Metric(built_in("MeanSquaredError", options, values_of("mse"))) {}
MeanAbsoluteError::MeanAbsoluteError(const MetricOptions& options)
    : Metric(built_in("MeanAbsoluteError", options, values_of("mae"))) {}

}  // namespace metrics
}  // namespace lamina
