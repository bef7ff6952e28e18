// The Metric handle, and the metrics that are a mean over samples.

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/distributed.h>

#include "core/losses/loss_functions.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"
#include "core/metrics/built_in_metrics.h"
#include "core/metrics/running_mean.h"

namespace lamina {
namespace {

using detail::add_metric;
using detail::built_in_metric;

constexpr auto wrapper_class = "MeanMetricWrapper";

class MeanOfValues : public MetricBody {
 public:
  explicit MeanOfValues(Loss::Values values) : values_(std::move(values)) {}

  void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) override {
    const Tensor values = detail::values_to_weigh(values_, y_true, y_pred, sample_weight);
    const Tensor each = ops::cast(values, DType::float32);
    const Tensor weights = detail::weights_for(each, sample_weight, y_pred);
    // Keras averages over each sample first, so that samples count alike whatever their size.
    const bool has_rows = each.rank() > 0 && !(sample_weight.defined() && sample_weight.rank() == 0);
    const Tensor samples = has_rows ? ops::size(each, 0, DType::float32) : detail::times_share(tensor(1));
    if (!weights.defined()) return mean_.add(each.rank() != 1 ? ops::mean(each) * samples : ops::sum(each), samples);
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

class RootOfMean final : public MeanOfValues {
 public:
  using MeanOfValues::MeanOfValues;

  Tensor result() const override { return ops::sqrt(MeanOfValues::result()); }
};

Tensor values_alone(const Tensor& values, const Tensor& y_pred) {
  require(!y_pred.defined(), "Mean and Sum take the values of your own step, not targets and predictions.");
  return values;
}

class SumOfValues final : public MetricBody {
 public:
  void update_state(const Tensor& values, const Tensor& y_pred, const Tensor& sample_weight) override {
    const Tensor each = ops::cast(values_alone(values, y_pred), DType::float32);
    const Tensor sum = ops::sum(detail::weighted(each, detail::lined_up(sample_weight, each)));
    // One number, such as a loss, stands for the whole batch.
    total_.assign_add(each.rank() == 0 ? detail::times_share(sum) : sum);
  }
  Tensor result() const override { return total_; }
  Variables variables() const override { return {total_}; }

 private:
  Variable total_{tensor(0), {.name = "total", .role = Role::metric}};
};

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

/// A tie counts for the label.
Tensor is_in_top(const Tensor& labels, const Tensor& y_pred, int k) {
  const Tensor own = detail::value_at_label(labels, y_pred);
  const Tensor better = ops::sum(ops::cast(y_pred > ops::expand_dims(own, -1), y_pred.dtype()), {.axis = -1});
  const Tensor is_class = ops::logical_and(labels >= 0, labels < ops::size(y_pred, -1, labels.dtype()));
  return ops::logical_and(ops::logical_and(better < k, ops::equal(own, own)), ops::reshape(is_class, own.shape()));
}

Loss::Values top_k_matches(int k) {
  return [k](const Tensor& y_true, const Tensor& y_pred) {
    const auto [targets, predictions] = detail::aligned(y_true, y_pred);
    return is_in_top(ops::argmax(targets), predictions, k);
  };
}

Loss::Values sparse_top_k_matches(const metrics::SparseTopKOptions& options) {
  return [options](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor labels = detail::class_labels(y_true, y_pred, -1);
    if (!options.from_sorted_ids) return is_in_top(labels, y_pred, options.k);
    const Tensor found = ops::equal(ops::slice(y_pred, {.axis = -1, .stop = options.k}), ops::expand_dims(labels, -1));
    return ops::max(ops::cast(found, DType::float32), {.axis = -1});
  };
}

Tensor squared_errors(const Tensor& y_true, const Tensor& y_pred) {
  const auto [targets, predictions] = detail::aligned(y_true, y_pred);
  return ops::square(predictions - targets);
}

Loss::Values cosines(int axis) {
  return [axis](const Tensor& y_true, const Tensor& y_pred) {
    return -detail::negative_cosine(y_true, y_pred, {.axis = axis});
  };
}

Loss::Values correlations(int axis, bool is_concordance) {
  return [axis, is_concordance](const Tensor& y_true, const Tensor& y_pred) {
    const auto [a, b] = detail::aligned(y_true, y_pred);
    const ops::ReduceOptions kept = {.axis = axis, .keepdims = true}, over = {.axis = axis};
    const Tensor covariance = ops::mean((a - ops::mean(a, kept)) * (b - ops::mean(b, kept)), over);
    if (!is_concordance) return covariance / ops::sqrt(ops::var(a, over) * ops::var(b, over));
    return 2 * covariance /
           (ops::var(a, over) + ops::var(b, over) + ops::square(ops::mean(a - b, over)) + detail::epsilon);
  };
}

Loss::Values values_of(const Loss& loss) {
  return [loss](const Tensor& y_true, const Tensor& y_pred) { return loss.values(y_true, y_pred); };
}

Metric mean_of(const char* class_name, const metrics::MetricOptions& options, const Loss::Values& values,
               const char* default_name = nullptr) {
  return built_in_metric(
      class_name, options, [&] { return values; }, default_name);
}

/// A loss that Keras has no metric class for. It is saved as Keras saves a function in a wrapper.
void add_loss_function(Registry<Metric>& registry, const char* function,
                       std::initializer_list<const char*> aliases = {}) {
  const auto make = [function](const char* default_name, const Config& given) {
    Config arguments = detail::plain_arguments(given, function, false);
    const Config name = arguments.take("name");
    require(arguments.find("reduction") == nullptr, "the metric {} has no argument 'reduction'.", function);
    const Loss loss = Loss::from_config(Config::map({{function, arguments}}));
    arguments.set("name", name.is_null() ? default_name : name);
    arguments.set("fn", Config::object("losses", "function", Config::map({{"name", function}})));
    return Metric(arguments.at("name").as_text(), Config::object("metrics", wrapper_class, arguments), values_of(loss));
  };
  registry.add(function, [=](const Config& arguments) { return make(function, arguments); });
  for (const char* alias : aliases)
    registry.add(alias, [=](const Config& arguments) { return make(alias, arguments); });
}

/// A loss object counts each batch as one sample, as in Keras.
Metric of_loss_object(const Config& config) {
  const Loss loss = Loss::from_config(config);
  const Config arguments = loss.config().arguments();
  return {arguments.find("name") != nullptr ? arguments.at("name").as_text() : config.class_name(), config,
          [loss](const Tensor& y_true, const Tensor& y_pred) { return loss(y_true, y_pred); }};
}

Metric unwrapped(const Config& given) {
  Config arguments = given;
  Config function = arguments.take("fn");
  if (function.is_map() && function.class_name() == "function") function = Config(function.arguments().at("name"));
  require(!function.is_null(), "{} needs the argument 'fn'.", wrapper_class);
  if (function != "accuracy") return metric_registry().make(Config::map({{function.as_text(), arguments}}));
  // As a function's name, this means exact equality.
  return metrics::Accuracy(detail::read_score_options<metrics::MetricOptions>(arguments, "Accuracy"));
}

void add_built_ins(Registry<Metric>& registry) {
  using namespace metrics;
  add_metric<Accuracy>(registry, "Accuracy");
  add_metric<BinaryAccuracy, BinaryAccuracyOptions>(registry, "BinaryAccuracy");
  add_metric<metrics::BinaryCrossentropy, BinaryCrossentropyOptions>(registry, "BinaryCrossentropy", {"bce", "BCE"});
  add_metric<CategoricalAccuracy>(registry, "CategoricalAccuracy");
  add_metric<metrics::CategoricalCrossentropy, CategoricalCrossentropyOptions>(registry, "CategoricalCrossentropy");
  add_metric<metrics::CategoricalHinge>(registry, "CategoricalHinge");
  add_metric<ConcordanceCorrelation, SimilarityOptions>(registry, "ConcordanceCorrelation");
  add_metric<metrics::CosineSimilarity, SimilarityOptions>(registry, "CosineSimilarity");
  add_metric<metrics::Hinge>(registry, "Hinge");
  add_metric<metrics::KLDivergence>(registry, "KLDivergence");
  add_metric<LogCoshError>(registry, "LogCoshError");
  add_metric<Mean>(registry, "Mean");
  add_metric<metrics::MeanAbsoluteError>(registry, "MeanAbsoluteError", {"mae", "MAE"});
  add_metric<metrics::MeanAbsolutePercentageError>(registry, "MeanAbsolutePercentageError", {"mape", "MAPE"});
  add_metric<metrics::MeanSquaredError>(registry, "MeanSquaredError", {"mse", "MSE"});
  add_metric<metrics::MeanSquaredLogarithmicError>(registry, "MeanSquaredLogarithmicError", {"msle", "MSLE"});
  add_metric<PearsonCorrelation, SimilarityOptions>(registry, "PearsonCorrelation");
  add_metric<metrics::Poisson>(registry, "Poisson");
  add_metric<RootMeanSquaredError>(registry, "RootMeanSquaredError");
  add_metric<SparseCategoricalAccuracy>(registry, "SparseCategoricalAccuracy");
  add_metric<metrics::SparseCategoricalCrossentropy, metrics::SparseCrossentropyOptions>(
      registry, "SparseCategoricalCrossentropy");
  add_metric<SparseTopKCategoricalAccuracy, SparseTopKOptions>(registry, "SparseTopKCategoricalAccuracy");
  add_metric<metrics::SquaredHinge>(registry, "SquaredHinge");
  add_metric<Sum>(registry, "Sum");
  add_metric<TopKCategoricalAccuracy, TopKOptions>(registry, "TopKCategoricalAccuracy");
  detail::add_threshold_metrics(registry);
  detail::add_per_class_metrics(registry);

  registry.add(wrapper_class, unwrapped);
  for (const char* function :
       {"binary_focal_crossentropy", "categorical_focal_crossentropy", "dice", "huber", "tversky"})
    add_loss_function(registry, function);
  add_loss_function(registry, "log_cosh", {"logcosh"});
  for (const char* name : {"accuracy", "acc"})
    registry.add<detail::NoOptions>(name, [name](detail::NoOptions) { return Metric(name, name, matches_by_shape); });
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
    : name_(std::move(name)),
      description_(std::move(description)),
      body_(std::make_shared<MeanOfValues>(detail::score_function(description_, std::move(values)))) {}

Metric Metric::from_config(const Config& config) {
  if (config.is_map() && config.family() == "losses") return of_loss_object(config);
  // Keras takes this for "accuracy", not for the class.
  if (config == "Accuracy") return {"Accuracy", config, matches_by_shape};
  if ((config == "perplexity" || config == "Perplexity") && !metric_registry().contains(config.as_text()))
    refuse_at(config.where(),
              "a language model always logs 'perplexity', and no other can. Leave it out of 'metrics'.");
  Metric metric = metric_registry().make(config);
  // As in Keras, a bare name is logged and saved as it was written.
  if (config.is_text() && metric.config().is_map() && metric.config().family() == "metrics" &&
      metric.config().class_name() != wrapper_class) {
    metric.name_ = config.as_text();
    metric.description_ = config;
  }
  return metric;
}

void Metric::reset_state() const {
  for (const Variable& variable : variables()) variable.assign(0);
}

namespace metrics {

Mean::Mean(const MetricOptions& options) : Metric(mean_of("Mean", options, values_alone)) {}
Sum::Sum(const MetricOptions& options)
    : Metric(built_in_metric("Sum", options, [] { return std::make_shared<SumOfValues>(); })) {}
RootMeanSquaredError::RootMeanSquaredError(const MetricOptions& options)
    : Metric(built_in_metric("RootMeanSquaredError", options,
                             [] { return std::make_shared<RootOfMean>(squared_errors); })) {}
Accuracy::Accuracy(const MetricOptions& options) : Metric(mean_of("Accuracy", options, exact_matches)) {}
CategoricalAccuracy::CategoricalAccuracy(const MetricOptions& options)
    : Metric(mean_of("CategoricalAccuracy", options, categorical_matches)) {}
SparseCategoricalAccuracy::SparseCategoricalAccuracy(const MetricOptions& options)
    : Metric(mean_of("SparseCategoricalAccuracy", options, sparse_matches)) {}
LogCoshError::LogCoshError(const MetricOptions& options)
    : Metric(mean_of("LogCoshError", options, values_of("log_cosh"), "logcosh")) {}
MeanSquaredError::MeanSquaredError(const MetricOptions& options)
    : Metric(mean_of("MeanSquaredError", options, values_of("MeanSquaredError"))) {}
MeanAbsoluteError::MeanAbsoluteError(const MetricOptions& options)
    : Metric(mean_of("MeanAbsoluteError", options, values_of("MeanAbsoluteError"))) {}
MeanAbsolutePercentageError::MeanAbsolutePercentageError(const MetricOptions& options)
    : Metric(mean_of("MeanAbsolutePercentageError", options, values_of("MeanAbsolutePercentageError"))) {}
MeanSquaredLogarithmicError::MeanSquaredLogarithmicError(const MetricOptions& options)
    : Metric(mean_of("MeanSquaredLogarithmicError", options, values_of("MeanSquaredLogarithmicError"))) {}
Poisson::Poisson(const MetricOptions& options) : Metric(mean_of("Poisson", options, values_of("Poisson"))) {}
KLDivergence::KLDivergence(const MetricOptions& options)
    : Metric(mean_of("KLDivergence", options, values_of("KLDivergence"))) {}
Hinge::Hinge(const MetricOptions& options) : Metric(mean_of("Hinge", options, values_of("Hinge"))) {}
SquaredHinge::SquaredHinge(const MetricOptions& options)
    : Metric(mean_of("SquaredHinge", options, values_of("SquaredHinge"))) {}
CategoricalHinge::CategoricalHinge(const MetricOptions& options)
    : Metric(mean_of("CategoricalHinge", options, values_of("CategoricalHinge"))) {}

BinaryAccuracy::BinaryAccuracy(const BinaryAccuracyOptions& options)
    : Metric(built_in_metric("BinaryAccuracy", options, [&] { return binary_matches(options.threshold); })) {}
TopKCategoricalAccuracy::TopKCategoricalAccuracy(const TopKOptions& options)
    : Metric(built_in_metric("TopKCategoricalAccuracy", options, [&] { return top_k_matches(options.k); })) {}
SparseTopKCategoricalAccuracy::SparseTopKCategoricalAccuracy(const SparseTopKOptions& options)
    : Metric(built_in_metric("SparseTopKCategoricalAccuracy", options, [&] { return sparse_top_k_matches(options); })) {
}
CosineSimilarity::CosineSimilarity(const SimilarityOptions& options)
    : Metric(built_in_metric("CosineSimilarity", options, [&] { return cosines(options.axis); })) {}
PearsonCorrelation::PearsonCorrelation(const SimilarityOptions& options)
    : Metric(built_in_metric("PearsonCorrelation", options, [&] { return correlations(options.axis, false); })) {}
ConcordanceCorrelation::ConcordanceCorrelation(const SimilarityOptions& options)
    : Metric(built_in_metric("ConcordanceCorrelation", options, [&] { return correlations(options.axis, true); })) {}
BinaryCrossentropy::BinaryCrossentropy(const BinaryCrossentropyOptions& options)
    : Metric(built_in_metric("BinaryCrossentropy", options, [&] {
        return values_of(lamina::BinaryCrossentropy({options.from_logits, options.label_smoothing}));
      })) {}
CategoricalCrossentropy::CategoricalCrossentropy(const CategoricalCrossentropyOptions& options)
    : Metric(built_in_metric("CategoricalCrossentropy", options, [&] {
        return values_of(lamina::CategoricalCrossentropy({options.from_logits, options.label_smoothing, options.axis}));
      })) {}
SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options)
    : Metric(built_in_metric("SparseCategoricalCrossentropy", options, [&] {
        return values_of(lamina::SparseCategoricalCrossentropy(
            {.from_logits = options.from_logits, .ignore_class = options.ignore_class, .axis = options.axis}));
      })) {}

}  // namespace metrics
}  // namespace lamina
