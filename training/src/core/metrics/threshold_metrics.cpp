// Metrics of the counts of true and false predictions at thresholds.

#include <lamina/graph/internal/ops.h>
#include <lamina/training/confusion_metrics.h>

#include <algorithm>

#include "core/losses/loss_functions.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"
#include "core/metrics/built_in_metrics.h"

namespace lamina::metrics {
namespace {

using detail::built_in_metric;
using detail::divide_or_zero;
using detail::part;
using Numbers = std::vector<double>;

// Below any threshold.
constexpr double never_positive = -1e10;

/// Each is (thresholds, labels).
struct Counts {
  Tensor tp, fp, tn, fn;
};
using Rate = Tensor (*)(const Counts&);

Tensor precision_of(const Counts& counts) { return divide_or_zero(counts.tp, counts.tp + counts.fp); }
Tensor recall_of(const Counts& counts) { return divide_or_zero(counts.tp, counts.tp + counts.fn); }
Tensor specificity_of(const Counts& counts) { return divide_or_zero(counts.tn, counts.tn + counts.fp); }

struct Counting {
  Numbers thresholds;
  /// They are 0 to 1 in even steps, so that a prediction's place among them takes no search.
  bool is_even = false;
  std::optional<int> top_k = {}, class_id = {};
  bool from_logits = false;
  /// Counts each column apart.
  bool multi_label = false;
  std::optional<int> num_labels = {};
  Numbers label_weights = {};
};

Tensor only_top(const Tensor& y, int k) {
  const Dim classes = y.shape().back();
  require(!classes.known() || k <= classes, "'top_k' is {}, but the output has shape {}.", k, y.shape());
  Tensor rest = y, kept = ops::full(y.shape(), never_positive);
  for (int round = 0; round < k; ++round) {
    const Tensor is_best = ops::one_hot(ops::argmax(rest), classes, DType::boolean);
    kept = ops::where(is_best, y, kept);
    rest = ops::where(is_best, -std::numeric_limits<double>::infinity(), rest);
  }
  return kept;
}

/// Row i is the sum of the rows from i on.
Tensor sums_to_end(Tensor x) {
  for (int64_t distance = 1; distance < x.shape()[0]; distance *= 2)
    x = x + ops::concatenate({ops::slice(x, {.start = distance}), ops::zeros_like(ops::slice(x, {.stop = distance}))});
  return x;
}

/// Keeps a histogram of how many thresholds each prediction exceeds, which takes one pass however many there are.
class Thresholded final : public detail::SummingMetric {
 public:
  Thresholded(Counting counting, std::function<Tensor(const Counts&)> finish)
      : counting_(std::move(counting)), finish_(std::move(finish)) {}

 private:
  /// (thresholds + 1, 2, labels), with the false targets first.
  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    auto [targets, y] = detail::aligned(y_true, y_pred);
    check_width(y.shape());
    if (counting_.from_logits) y = ops::sigmoid(y);
    if (counting_.top_k) y = only_top(y, *counting_.top_k);
    Tensor weights = detail::weighted(ops::ones_like(y), detail::weights_for(y, sample_weight, y_pred));
    if (!counting_.multi_label && !counting_.label_weights.empty())
      weights = weights * detail::vector_of(counting_.label_weights);
    if (const std::optional<int> id = counting_.class_id) {
      for (Tensor* each : {&targets, &y, &weights})
        *each = ops::slice(*each, {.axis = -1, .start = *id, .stop = *id + 1});
    }
    const int64_t labels = counting_.multi_label ? int64_t{y.shape()[1]} : 1,
                  bins = std::ssize(counting_.thresholds) + 1;
    const auto whole = [](const Tensor& x) { return ops::cast(x, DType::int32); };
    const Tensor places = (whole(exceeded(y)) * 2 + whole(ops::not_equal(targets, 0))) * labels + ops::arange(labels);
    return ops::reshape(detail::sum_by_index(weights, places, bins * 2 * labels), {bins, 2, labels});
  }

  void check_width(const Shape& shape) const {
    const bool has_width = shape.rank() > 1 && shape.back().known();
    require(!counting_.class_id || (has_width && *counting_.class_id < shape.back()),
            "'class_id' is {}, but the output has shape {}.", counting_.class_id.value_or(0), shape);
    require(!counting_.multi_label || (has_width && shape.rank() == 2),
            "'multi_label' needs an output of shape (batch, labels), got {}.", shape);
    require(!counting_.num_labels || shape.back() == *counting_.num_labels,
            "'num_labels' is {}, but the output has shape {}.", counting_.num_labels.value_or(0), shape);
    require(counting_.label_weights.empty() || (has_width && shape.back() == counting_.label_weights.size()),
            "'label_weights' has {} numbers, but the output has shape {}.", counting_.label_weights.size(), shape);
  }

  Tensor exceeded(const Tensor& y) const {
    const Numbers& thresholds = counting_.thresholds;
    if (!counting_.is_even)
      return ops::sum(ops::cast(ops::expand_dims(y, -1) > detail::vector_of(thresholds), DType::float32), {.axis = -1});
    // This makes 0 of NaN too.
    const Tensor share = ops::where(y > 0, ops::minimum(y, 1), 0);
    return ops::maximum(-ops::floor(-share * static_cast<double>(thresholds.size() - 1)), thresholds[0] < 0 ? 1 : 0);
  }

  Tensor result_of(const Tensor& sums) const override {
    // The bin from which on predictions exceed each threshold, in the order given.
    std::vector<float> sorted(counting_.thresholds.begin(), counting_.thresholds.end());
    std::sort(sorted.begin(), sorted.end());
    Ints bins;
    for (const double threshold : counting_.thresholds)
      bins.push_back(std::upper_bound(sorted.begin(), sorted.end(), static_cast<float>(threshold)) - sorted.begin());
    const Tensor from_bin = sums_to_end(sums);
    const Tensor above = ops::gather(from_bin, tensor(bins, {std::ssize(bins)}));
    const Tensor positive = ops::moveaxis(above, 1, 0), negative = ops::moveaxis(part(from_bin, 0) - above, 1, 0);
    return finish_(
        {.tp = part(positive, 1), .fp = part(positive, 0), .tn = part(negative, 0), .fn = part(negative, 1)});
  }

  Counting counting_;
  std::function<Tensor(const Counts&)> finish_;
};

std::shared_ptr<MetricBody> at_each_threshold(Counting counting, Rate rate) {
  if (counting.thresholds.empty()) counting.thresholds = {counting.top_k ? never_positive : 0.5};
  const Shape shape = counting.thresholds.size() == 1 ? Shape() : Shape{std::ssize(counting.thresholds)};
  return std::make_shared<Thresholded>(
      counting, [rate, shape](const Counts& counts) { return ops::reshape(rate(counts), shape); });
}

Metric count_metric(const char* class_name, const CountOptions& options, Rate count) {
  return built_in_metric(class_name, options, [&] { return at_each_threshold({options.thresholds}, count); });
}

Metric rate_metric(const char* class_name, const PrecisionRecallOptions& options, Rate rate) {
  return built_in_metric(class_name, options, [&] {
    return at_each_threshold({.thresholds = options.thresholds, .top_k = options.top_k, .class_id = options.class_id},
                             rate);
  });
}

Counting even_steps(int count) {
  require(count <= 1 << 24, "'num_thresholds' is above the limit of {}.", 1 << 24);
  if (count == 1) return {{0.5}};
  Counting counting = {.thresholds = Numbers(count), .is_even = true};
  for (int i = 0; i < count; ++i) counting.thresholds[i] = i / (count - 1.0);
  return counting;
}

template <class ClassOptions>
Metric best_rate(const char* class_name, const ClassOptions& options, Rate best, Rate bounded,
                 std::optional<double> bound) {
  return built_in_metric(class_name, options, [&] {
    Counting counting = even_steps(options.num_thresholds);
    counting.class_id = options.class_id;
    return std::make_shared<Thresholded>(counting, [best, bounded, least = bound.value_or(0)](const Counts& counts) {
      return ops::max(ops::where(bounded(counts) >= least, best(counts), 0));
    });
  });
}

// The two ends of each stretch between neighbouring thresholds.
Tensor at_lower(const Tensor& x) { return ops::slice(x, {.stop = -1}); }
Tensor at_upper(const Tensor& x) { return ops::slice(x, {.start = 1}); }

/// Precision is not linear between thresholds, but the true positives are taken to be linear in all positives.
Tensor interpolated_pr_areas(const Counts& counts) {
  const Tensor low = at_lower(counts.tp + counts.fp), high = at_upper(counts.tp + counts.fp);
  const Tensor gained = at_lower(counts.tp) - at_upper(counts.tp);
  const Tensor slope = divide_or_zero(gained, ops::maximum(low - high, 0)),
               intercept = at_upper(counts.tp) - slope * high;
  const Tensor ratio = ops::where(ops::logical_and(low > 0, high > 0), divide_or_zero(low, high), 1);
  return divide_or_zero(slope * (gained + intercept * ops::log(ratio)),
                        ops::maximum(at_upper(counts.tp + counts.fn), 0));
}

bool is_pr(const std::string& curve) { return curve == "PR" || curve == "pr"; }

/// x and y.
std::pair<Tensor, Tensor> curve_of(const Counts& counts, const std::string& curve) {
  if (curve == "ROC" || curve == "roc") return {divide_or_zero(counts.fp, counts.fp + counts.tn), recall_of(counts)};
  if (is_pr(curve)) return {recall_of(counts), precision_of(counts)};
  const Tensor odds = divide_or_zero(counts.tp + counts.fn, counts.tn + counts.fp),
               finds_none = ops::equal(counts.tp, 0);
  const auto gain = [&](const Tensor& errors) { return 1 - odds * divide_or_zero(errors, counts.tp); };
  return {ops::maximum(ops::where(finds_none, 0, gain(counts.fn)), 0), ops::where(finds_none, 1, gain(counts.fp))};
}

Tensor areas_of(const Counts& counts, const AucOptions& options) {
  const std::string& method = options.summation_method;
  if (is_pr(options.curve) && method == "interpolation") return interpolated_pr_areas(counts);
  const auto [x, y] = curve_of(counts, options.curve);
  const Tensor widths = at_lower(x) - at_upper(x);
  if (method == "interpolation") return widths * (at_lower(y) + at_upper(y)) / 2;
  return widths * (method == "minoring" ? ops::minimum : ops::maximum)(at_lower(y), at_upper(y));
}

std::shared_ptr<MetricBody> area_under_curve(const AucOptions& options) {
  require(options.multi_label || !options.num_labels, "AUC takes 'num_labels' only with 'multi_label'.");
  Counting counting = even_steps(options.num_thresholds);
  if (!options.thresholds.empty()) {
    counting = {options.thresholds};
    counting.thresholds.insert(counting.thresholds.end(), {0, 1});
    std::sort(counting.thresholds.begin(), counting.thresholds.end());
  }
  // The curve must reach both corners.
  counting.thresholds.front() = -detail::epsilon;
  counting.thresholds.back() = 1 + detail::epsilon;
  counting.from_logits = options.from_logits;
  counting.multi_label = options.multi_label;
  counting.num_labels = options.num_labels;
  counting.label_weights = options.label_weights;
  return std::make_shared<Thresholded>(counting, [options](const Counts& counts) {
    const Tensor by_label = ops::sum(areas_of(counts, options), {.axis = 0});
    if (!options.multi_label || options.label_weights.empty()) return ops::mean(by_label);
    const Tensor weights = detail::vector_of(options.label_weights);
    return divide_or_zero(ops::sum(by_label * weights), ops::sum(weights));
  });
}

}  // namespace

TruePositives::TruePositives(const CountOptions& options)
    : Metric(count_metric("TruePositives", options, [](const Counts& counts) { return counts.tp; })) {}
TrueNegatives::TrueNegatives(const CountOptions& options)
    : Metric(count_metric("TrueNegatives", options, [](const Counts& counts) { return counts.tn; })) {}
FalsePositives::FalsePositives(const CountOptions& options)
    : Metric(count_metric("FalsePositives", options, [](const Counts& counts) { return counts.fp; })) {}
FalseNegatives::FalseNegatives(const CountOptions& options)
    : Metric(count_metric("FalseNegatives", options, [](const Counts& counts) { return counts.fn; })) {}
Precision::Precision(const PrecisionRecallOptions& options) : Metric(rate_metric("Precision", options, precision_of)) {}
Recall::Recall(const PrecisionRecallOptions& options) : Metric(rate_metric("Recall", options, recall_of)) {}
PrecisionAtRecall::PrecisionAtRecall(const AtRecallOptions& options)
    : Metric(best_rate("PrecisionAtRecall", options, precision_of, recall_of, options.recall)) {}
RecallAtPrecision::RecallAtPrecision(const AtPrecisionOptions& options)
    : Metric(best_rate("RecallAtPrecision", options, recall_of, precision_of, options.precision)) {}
SensitivityAtSpecificity::SensitivityAtSpecificity(const AtSpecificityOptions& options)
    : Metric(best_rate("SensitivityAtSpecificity", options, recall_of, specificity_of, options.specificity)) {}
SpecificityAtSensitivity::SpecificityAtSensitivity(const AtSensitivityOptions& options)
    : Metric(best_rate("SpecificityAtSensitivity", options, specificity_of, recall_of, options.sensitivity)) {}
AUC::AUC(const AucOptions& options)
    : Metric(built_in_metric("AUC", options, [&] { return area_under_curve(options); })) {}

}  // namespace lamina::metrics

void lamina::detail::add_threshold_metrics(Registry<Metric>& registry) {
  using namespace metrics;
  add_metric<AUC, AucOptions>(registry, "AUC");
  add_metric<FalseNegatives, CountOptions>(registry, "FalseNegatives");
  add_metric<FalsePositives, CountOptions>(registry, "FalsePositives");
  add_metric<metrics::Precision, PrecisionRecallOptions>(registry, "Precision");
  add_metric<PrecisionAtRecall, AtRecallOptions>(registry, "PrecisionAtRecall");
  add_metric<Recall, PrecisionRecallOptions>(registry, "Recall");
  add_metric<RecallAtPrecision, AtPrecisionOptions>(registry, "RecallAtPrecision");
  add_metric<SensitivityAtSpecificity, AtSpecificityOptions>(registry, "SensitivityAtSpecificity");
  add_metric<SpecificityAtSensitivity, AtSensitivityOptions>(registry, "SpecificityAtSensitivity");
  add_metric<TrueNegatives, CountOptions>(registry, "TrueNegatives");
  add_metric<TruePositives, CountOptions>(registry, "TruePositives");
}
