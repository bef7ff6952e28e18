#pragma once

// What the built-in metrics share.

#include <lamina/graph/internal/ir.h>
#include <lamina/training/metrics.h>

#include "core/losses/score_arguments.h"

namespace lamina::detail {

void add_threshold_metrics(Registry<Metric>& registry);
void add_per_class_metrics(Registry<Metric>& registry);

/// A metric whose state is one array of sums. The first batch decides its shape.
class SummingMetric : public MetricBody {
 public:
  void update_state(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) final {
    const Tensor terms = sums_of(y_true, ops::cast(y_pred, DType::float32).with_mask(y_pred.mask()), sample_weight);
    if (!sums_.defined()) {
      require(terms.shape().known(), "the metric needs to know the length of the output's last axis, got shape {}.",
              y_pred.shape());
      const EagerScope outside_traces;
      sums_ = Variable(ops::zeros(terms.shape(), terms.dtype()), {.name = "sums", .role = Role::metric});
    }
    require(terms.shape() == sums_.shape(),
            "the metric was first used on an output of another width than {}. Make a second one.", y_pred.shape());
    sums_.assign_add(terms);
  }
  Tensor result() const final { return sums_.defined() ? result_of(sums_) : tensor(0); }
  Variables variables() const final { return sums_.defined() ? Variables{sums_} : Variables(); }

 private:
  virtual Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const = 0;
  virtual Tensor result_of(const Tensor& sums) const = 0;

  Variable sums_;
};

/// `x[index]`.
inline Tensor part(const Tensor& x, int index) {
  return ops::squeeze(ops::slice(x, {.start = index, .stop = index + 1}), 0);
}

/// `make` gives the body, or the values to average, once the options are checked.
template <class ClassOptions, class Make>
Metric built_in_metric(const char* class_name, const ClassOptions& options, const Make& make,
                       const char* default_name = nullptr) {
  const Config description = describe_score("metrics", class_name, options, default_name);
  return {description.arguments().at("name").as_text(), description, make()};
}

template <class Class, class ClassOptions = metrics::MetricOptions>
void add_metric(Registry<Metric>& registry, const char* name, std::initializer_list<const char*> aliases = {}) {
  add_score<Class, ClassOptions>(registry, name, aliases);
}

}  // namespace lamina::detail
