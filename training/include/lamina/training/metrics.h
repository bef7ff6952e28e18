#pragma once

#include <lamina/graph/variable.h>
#include <lamina/training/losses.h>

#include <memory>

namespace lamina {

/// What a metric does. Its methods are written in ops, so they can be part of a compiled step.
class MetricBody {
 public:
  virtual ~MetricBody() = default;
  /// `sample_weight` may be undefined.
  virtual void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) = 0;
  /// A scalar, or a vector, whose items are logged as "name[0]", "name[1]", …
  virtual Tensor result() const = 0;
  /// Its state, which is all zeros at the start of an epoch.
  virtual Variables variables() const = 0;
};

/// A handle to a score that is gathered over batches.
class Metric {
 public:
  /// By Keras's name, which is then its name in logs too. "accuracy" picks its kind from the shapes.
  Metric(const char* name);
  /// Your own. `description` is what a saved model holds; add its class to `metric_registry` to load that.
  Metric(std::string name, Config description, std::shared_ptr<MetricBody> body);
  /// The mean of `values`, weighed by the sample weights and by the mask of the predictions.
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

 private:
  std::string name_;
  Config description_;
  std::shared_ptr<MetricBody> body_;
};

Registry<Metric>& metric_registry();

namespace metrics {

struct MetricOptions {
  LAMINA_OPTIONS((std::string, name, {}))
  static Config unsupported();
};
struct BinaryAccuracyOptions {
  LAMINA_OPTIONS((std::string, name, {}), (double, threshold, 0.5))
  static Config unsupported();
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

/// How often predictions equal the targets.
struct Accuracy : Metric {
  explicit Accuracy(const MetricOptions& options = {});
};
struct BinaryAccuracy : Metric {
  explicit BinaryAccuracy(const BinaryAccuracyOptions& options = {});
};
struct CategoricalAccuracy : Metric {
  explicit CategoricalAccuracy(const MetricOptions& options = {});
};
struct SparseCategoricalAccuracy : Metric {
  explicit SparseCategoricalAccuracy(const MetricOptions& options = {});
};
struct MeanSquaredError : Metric {
  explicit MeanSquaredError(const MetricOptions& options = {});
};
struct MeanAbsoluteError : Metric {
  explicit MeanAbsoluteError(const MetricOptions& options = {});
};

}  // namespace metrics
}  // namespace lamina
