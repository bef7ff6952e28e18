// Metrics that keep sums for each class or column: F-scores, intersection over union, and R2.

#include <lamina/graph/detail/scatter.h>
#include <lamina/training/confusion_metrics.h>

#include <numeric>

#include "losses/loss_functions.h"
#include "losses/targets.h"
#include "losses/weighting.h"
#include "metrics/built_in_metrics.h"

namespace lamina::metrics {
namespace {

using detail::built_in_metric;
using detail::epsilon;
using detail::part;

std::pair<Tensor, Tensor> aligned_tables(const Tensor& y_true, const Tensor& y_pred, const char* metric) {
  require(y_pred.rank() == 2, "{} needs an output of shape (batch, columns), got {}.", metric, y_pred.shape());
  return detail::aligned(y_true, y_pred);
}

/// A row of weighted column sums for each table.
Tensor column_sums(const Tensors& tables, const Tensor& sample_weight) {
  Tensors sums;
  for (const Tensor& table : tables)
    sums.push_back(ops::sum(detail::weighted(table, detail::lined_up(sample_weight, table)), {.axis = 0}));
  return ops::stack(sums);
}

class FScore final : public detail::SummingMetric {
 public:
  explicit FScore(FBetaOptions options) : options_(std::move(options)) {}

 private:
  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const auto [targets, y] = aligned_tables(y_true, y_pred, "an F-score");
    // A row of zeros predicts nothing.
    const Tensor is_found = options_.threshold
                                ? y > *options_.threshold
                                : ops::logical_and(y >= ops::max(y, {.axis = 1, .keepdims = true}), ops::abs(y) > 1e-9);
    const Tensor found = ops::cast(is_found, DType::float32);
    return column_sums({found * targets, found, targets}, sample_weight);
  }

  Tensor result_of(const Tensor& by_class) const override {
    const Tensor sums = options_.average == "micro" ? ops::sum(by_class, {.axis = 1}) : by_class,
                 support = part(sums, 2);
    const Tensor precision = part(sums, 0) / (part(sums, 1) + epsilon), recall = part(sums, 0) / (support + epsilon);
    const double square = options_.beta * options_.beta;
    Tensor scores = (1 + square) * precision * recall / (square * precision + recall + epsilon);
    if (!options_.average) return scores;
    return options_.average == "weighted" ? ops::sum(scores * support) / (ops::sum(support) + epsilon)
                                          : ops::mean(scores);
  }

  FBetaOptions options_;
};

class R2 final : public detail::SummingMetric {
 public:
  explicit R2(R2Options options) : options_(std::move(options)) {}

 private:
  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const auto [targets, y] = aligned_tables(y_true, y_pred, "R2Score");
    const Tensor ones = ops::ones_like(y);
    return ops::concatenate(
        {column_sums({ones, targets, ops::square(targets), ops::square(targets - y)}, sample_weight),
         column_sums({ones}, {})});
  }

  Tensor result_of(const Tensor& sums) const override {
    const Tensor spread = part(sums, 2) - part(sums, 1) * (part(sums, 1) / part(sums, 0));
    const Tensor raw = 1 - part(sums, 3) / spread;
    Tensor score = ops::where(ops::equal(ops::abs(raw), std::numeric_limits<double>::infinity()), 0, raw);
    if (options_.class_aggregation == "uniform_average") score = ops::mean(score);
    if (options_.class_aggregation == "variance_weighted_average") score = ops::sum(spread * score) / ops::sum(spread);
    if (options_.num_regressors == 0) return score;
    // Keras counts each value as a sample, and does not adjust where there are too few.
    const Tensor samples = ops::sum(part(sums, 4)), freedom = samples - 1 - options_.num_regressors;
    return ops::where(freedom > 0, 1 - (1 - score) * (samples - 1) / freedom, score);
  }

  R2Options options_;
};

class Overlap final : public detail::SummingMetric {
 public:
  /// With a threshold, a prediction that reaches it is class 1. Without `target_class_ids`, all classes count.
  explicit Overlap(IoUOptions options, std::optional<double> threshold = {})
      : options_(std::move(options)), threshold_(threshold) {
    require(options_.num_classes <= 1 << 24, "'num_classes' is above the limit of {}.", 1 << 24);
    Ints& ids = options_.target_class_ids;
    for (const int64_t id : ids)
      require(id < options_.num_classes, "'target_class_ids' has {}, but 'num_classes' is {}.", id,
              options_.num_classes);
    if (!ids.empty()) return;
    ids.resize(options_.num_classes);
    std::iota(ids.begin(), ids.end(), 0);
  }

 private:
  static Tensor truncated(const Tensor& x) { return ops::sign(x) * ops::floor(ops::abs(x)); }

  /// The intersections, and the unions.
  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    Tensor y = threshold_ ? y_pred >= *threshold_ : y_pred;
    if (!options_.sparse_y_pred) y = ops::argmax(y, options_.axis);
    require(
        !options_.sparse_y_pred || !options_.sparse_y_true || y.rank() != y_true.rank() + 1 || y.shape().back() == 1,
        "the targets have shape {}, but the output has {}. For a score for each class, set 'sparse_y_pred' to false.",
        y_true.shape(), y.shape());
    auto [truth, found] = detail::aligned(options_.sparse_y_true ? y_true : ops::argmax(y_true, options_.axis),
                                          ops::cast(y, DType::float32));
    truth = truncated(truth);
    found = truncated(found);
    const int classes = options_.num_classes;
    const auto is_class = [&](const Tensor& x) { return ops::logical_and(x >= 0, x < classes); };
    Tensor counts = ops::logical_and(is_class(truth), is_class(found));
    if (options_.ignore_class) counts = ops::logical_and(counts, ops::not_equal(truth, *options_.ignore_class));
    Tensor weights = sample_weight.defined() ? detail::lined_up(sample_weight, found) : tensor(1);
    weights = ops::where(counts, options_.dtype == "float32" ? weights : truncated(weights), 0);
    const auto by_class = [&](const Tensor& values, const Tensor& labels) {
      return detail::sum_by_index(values, ops::cast(ops::where(counts, labels, 0), DType::int32), classes);
    };
    const Tensor shared = by_class(ops::where(ops::equal(truth, found), weights, 0), truth);
    return ops::stack({shared, by_class(weights, truth) + by_class(weights, found) - shared});
  }

  Tensor result_of(const Tensor& sums) const override {
    const Tensor ids = tensor(options_.target_class_ids, {std::ssize(options_.target_class_ids)});
    const Tensor shared = ops::gather(part(sums, 0), ids), either = ops::gather(part(sums, 1), ids),
                 occurs = either > 1e-9;
    return ops::sum(ops::where(occurs, shared / (either + epsilon), 0)) /
           (ops::sum(ops::cast(occurs, DType::float32)) + epsilon);
  }

  IoUOptions options_;
  std::optional<double> threshold_;
};

template <class ClassOptions>
Metric overlap_metric(const char* class_name, const ClassOptions& options, const Ints& ids, bool sparse_y_true) {
  return built_in_metric(class_name, options, [&] {
    return std::make_shared<Overlap>(IoUOptions{options.num_classes, ids, options.name, options.dtype,
                                                options.ignore_class, sparse_y_true, options.sparse_y_pred,
                                                options.axis});
  });
}

}  // namespace

F1Score::F1Score(const F1Options& options)
    : Metric(built_in_metric("F1Score", options, [&] {
        return std::make_shared<FScore>(FBetaOptions{.average = options.average, .threshold = options.threshold});
      })) {}
FBetaScore::FBetaScore(const FBetaOptions& options)
    : Metric(built_in_metric(
          "FBetaScore", options, [&] { return std::make_shared<FScore>(options); }, "fbeta_score")) {}
R2Score::R2Score(const R2Options& options)
    : Metric(built_in_metric("R2Score", options, [&] { return std::make_shared<R2>(options); })) {}
IoU::IoU(const IoUOptions& options)
    : Metric(overlap_metric("IoU", options, options.target_class_ids, options.sparse_y_true)) {}
MeanIoU::MeanIoU(const MeanIoUOptions& options)
    : Metric(overlap_metric("MeanIoU", options, {}, options.sparse_y_true)) {}
OneHotIoU::OneHotIoU(const OneHotIoUOptions& options)
    : Metric(overlap_metric("OneHotIoU", options, options.target_class_ids, false)) {}
OneHotMeanIoU::OneHotMeanIoU(const OneHotMeanIoUOptions& options)
    : Metric(overlap_metric("OneHotMeanIoU", options, {}, false)) {}
BinaryIoU::BinaryIoU(const BinaryIoUOptions& options)
    : Metric(built_in_metric("BinaryIoU", options, [&] {
        return std::make_shared<Overlap>(IoUOptions{2, options.target_class_ids, options.name, options.dtype},
                                         options.threshold);
      })) {}

}  // namespace lamina::metrics

void lamina::detail::add_per_class_metrics(Registry<Metric>& registry) {
  using namespace metrics;
  add_metric<BinaryIoU, BinaryIoUOptions>(registry, "BinaryIoU");
  add_metric<F1Score, F1Options>(registry, "F1Score");
  add_metric<FBetaScore, FBetaOptions>(registry, "FBetaScore");
  add_metric<IoU, IoUOptions>(registry, "IoU");
  add_metric<MeanIoU, MeanIoUOptions>(registry, "MeanIoU");
  add_metric<OneHotIoU, OneHotIoUOptions>(registry, "OneHotIoU");
  add_metric<OneHotMeanIoU, OneHotMeanIoUOptions>(registry, "OneHotMeanIoU");
  add_metric<R2Score, R2Options>(registry, "R2Score");
}
