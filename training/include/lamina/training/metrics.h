#pragma once

#include <lamina/graph/variable.h>
#include <lamina/training/losses.h>

#include <memory>

namespace lamina {

/// What a metric does. Its methods are written in ops, so they can be part of a compiled step.
class MetricBody {
 public:
  virtual ~MetricBody() = default;
  /// Adds a batch to the state. `sample_weight` may be undefined.
  virtual void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) = 0;
  /// The score so far: a scalar, or a vector, whose items are logged as "name[0]", "name[1]", …
  virtual Tensor result() const = 0;
  /// The metric's state, which is all zeros at the start of an epoch.
  virtual Variables variables() const = 0;
};

/// A handle to a score that is gathered over batches.
class Metric {
 public:
  /// Makes the metric of this Keras name, and logs it under that name. "accuracy" picks its kind from the shapes.
  Metric(const char* name);
  /// Makes the mean of what a lambda gives, and logs it as "lambda", or as `name`. A saved model leaves it out.
  template <ScoreFunction Function>
  Metric(Function function) : Metric("lambda", std::move(function)) {}
  template <ScoreFunction Function>
  Metric(std::string name, Function function) : Metric(std::move(name), Config(), Loss::Values(std::move(function))) {}
  /// Makes your own metric. `description` is what a saved model holds; add its class to `metric_registry` to load that.
  Metric(std::string name, Config description, std::shared_ptr<MetricBody> body);
  /// Makes the mean of `values`, weighed by the sample weights and by the mask of the predictions.
  Metric(std::string name, Config description, Loss::Values values);
  static Metric from_config(const Config& config);

  void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const {
    body_->update_state(y_true, y_pred, sample_weight);
  }
  Tensor result() const { return body_->result(); }
  void reset_state() const;
  Variables variables() const { return body_->variables(); }
  const std::string& name() const { return name_; }
  const Config& config() const { return description_; }
  /// Whether both are handles to the same metric.
  bool operator==(const Metric& other) const { return body_ == other.body_; }

 private:
  std::string name_;
  Config description_;
  std::shared_ptr<MetricBody> body_;
};

Registry<Metric>& metric_registry();

namespace metrics {

struct MetricOptions {
  LAMINA_OPTIONS((std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};

/// The mean of the values that your own step gives it. A scalar counts as one sample.
struct Mean : Metric {
  explicit Mean(const MetricOptions& options = {});
  void update_state(const Tensor& values, const Tensor& sample_weight = {}) const {
    Metric::update_state(values, {}, sample_weight);
  }
  /// Adds the values, and gives the mean so far.
  Tensor operator()(const Tensor& values) const {
    update_state(values);
    return result();
  }
};
/// The sum of the values that your own step gives it.
struct Sum : Metric {
  explicit Sum(const MetricOptions& options = {});
  void update_state(const Tensor& values, const Tensor& sample_weight = {}) const {
    Metric::update_state(values, {}, sample_weight);
  }
};

/// How often predictions equal the targets.
struct Accuracy : Metric {
  explicit Accuracy(const MetricOptions& options = {});
};
/// How often the largest score is that of the true class, for one-hot targets.
struct CategoricalAccuracy : Metric {
  explicit CategoricalAccuracy(const MetricOptions& options = {});
};
/// How often the largest score is that of the true class, for targets that are class numbers.
struct SparseCategoricalAccuracy : Metric {
  explicit SparseCategoricalAccuracy(const MetricOptions& options = {});
};

struct BinaryAccuracyOptions {
  LAMINA_OPTIONS(  //
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (double, threshold, 0.5, "A prediction above this value counts as class 1."))
};
/// How often a prediction, cut at `threshold`, equals its target of 0 or 1.
struct BinaryAccuracy : Metric {
  explicit BinaryAccuracy(const BinaryAccuracyOptions& options = {});
};

struct TopKOptions {
  LAMINA_OPTIONS(  //
      (int, k, 5, positive, "A row is right if its class is among this many highest predictions."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// How often the true class is among the `k` largest scores, for one-hot targets.
struct TopKCategoricalAccuracy : Metric {
  explicit TopKCategoricalAccuracy(const TopKOptions& options = {});
};

struct SparseTopKOptions {
  LAMINA_OPTIONS(  //
      (int, k, 5, positive, "A row is right if its class is among this many highest predictions."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (bool, from_sorted_ids, false, "Takes the predictions as class numbers, best first, not as scores."))
};
/// How often the true class is among the `k` largest scores, for targets that are class numbers.
struct SparseTopKCategoricalAccuracy : Metric {
  explicit SparseTopKCategoricalAccuracy(const SparseTopKOptions& options = {});
};

/// The mean of (y_true - y_pred)².
struct MeanSquaredError : Metric {
  explicit MeanSquaredError(const MetricOptions& options = {});
};
/// The square root of the mean squared error over all batches.
struct RootMeanSquaredError : Metric {
  explicit RootMeanSquaredError(const MetricOptions& options = {});
};
/// The mean of |y_true - y_pred|.
struct MeanAbsoluteError : Metric {
  explicit MeanAbsoluteError(const MetricOptions& options = {});
};
/// The mean of 100 * |y_true - y_pred| / |y_true|.
struct MeanAbsolutePercentageError : Metric {
  explicit MeanAbsolutePercentageError(const MetricOptions& options = {});
};
/// The mean of (log(1 + y_true) - log(1 + y_pred))².
struct MeanSquaredLogarithmicError : Metric {
  explicit MeanSquaredLogarithmicError(const MetricOptions& options = {});
};
/// The mean of log(cosh(y_pred - y_true)), which is quadratic for small errors and linear for large ones.
struct LogCoshError : Metric {
  explicit LogCoshError(const MetricOptions& options = {});
};
/// The mean of y_pred - y_true * log(y_pred), for targets that are counts.
struct Poisson : Metric {
  explicit Poisson(const MetricOptions& options = {});
};
/// The Kullback-Leibler divergence: the sum of y_true * log(y_true / y_pred).
struct KLDivergence : Metric {
  explicit KLDivergence(const MetricOptions& options = {});
};
/// The mean of max(1 - y_true * y_pred, 0), for targets that are -1 and 1, or 0 and 1.
struct Hinge : Metric {
  explicit Hinge(const MetricOptions& options = {});
};
/// The mean of max(1 - y_true * y_pred, 0)², for targets that are -1 and 1, or 0 and 1.
struct SquaredHinge : Metric {
  explicit SquaredHinge(const MetricOptions& options = {});
};
/// The hinge loss of the true class's lead over the best other class, for one-hot targets.
struct CategoricalHinge : Metric {
  explicit CategoricalHinge(const MetricOptions& options = {});
};

struct SimilarityOptions {
  LAMINA_OPTIONS(  //
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (int, axis, -1, "The axis along which targets and predictions are compared."))
};
/// The mean cosine of the angle between targets and predictions.
struct CosineSimilarity : Metric {
  explicit CosineSimilarity(const SimilarityOptions& options = {});
};
/// Pearson's correlation of targets and predictions along `axis`.
struct PearsonCorrelation : Metric {
  explicit PearsonCorrelation(const SimilarityOptions& options = {});
};
/// Lin's concordance correlation along `axis`, which also counts differences in mean and scale.
struct ConcordanceCorrelation : Metric {
  explicit ConcordanceCorrelation(const SimilarityOptions& options = {});
};

struct R2Options {
  LAMINA_OPTIONS(  //
      (std::optional<std::string>, class_aggregation, "uniform_average",
       one_of("uniform_average", "variance_weighted_average"),
       "Averages the columns' scores equally or by their targets' variance; null gives one for each column."),
      (int, num_regressors, 0, non_negative, "The number of features, for the adjusted R2; 0 gives the plain one."),
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."))
};
/// The coefficient of determination: the share of the targets' variance that the predictions explain.
struct R2Score : Metric {
  explicit R2Score(const R2Options& options = {});
};

struct BinaryCrossentropyOptions {
  LAMINA_OPTIONS(  //
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (double, label_smoothing, 0, between(0, 1), "The share of each target that is spread evenly over all classes."))
};
/// The cross-entropy for targets of 0 or 1, with one probability or logit for each.
struct BinaryCrossentropy : Metric {
  explicit BinaryCrossentropy(const BinaryCrossentropyOptions& options = {});
};

struct CategoricalCrossentropyOptions {
  LAMINA_OPTIONS(  //
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (double, label_smoothing, 0, between(0, 1), "The share of each target that is spread evenly over all classes."),
      (int, axis, -1, "The axis that holds the classes."))
};
/// The cross-entropy for one-hot targets, with a probability or logit for each class.
struct CategoricalCrossentropy : Metric {
  explicit CategoricalCrossentropy(const CategoricalCrossentropyOptions& options = {});
};

struct SparseCrossentropyOptions {
  LAMINA_OPTIONS(  //
      (std::string, name, {}, "The metric's name in the logs; without one it is named after its class."),
      (bool, from_logits, false, "Takes the predictions as raw scores (logits), not as probabilities."),
      (std::optional<int>, ignore_class, {}, "A label, such as one for padding, that is left out."),
      (int, axis, -1, "The axis that holds the classes."))
};
/// The cross-entropy for targets that are class numbers, with a probability or logit for each class.
struct SparseCategoricalCrossentropy : Metric {
  explicit SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
};

}  // namespace metrics
}  // namespace lamina
