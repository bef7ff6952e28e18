// Metrics that keep sums for each class or column: F-scores, intersection over union, and R2.

#include <lamina/graph/internal/ops.h>
#include <lamina/training/confusion_metrics.h>

#include <numeric>

#include "core/losses/loss_functions.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"
#include "core/metrics/built_in_metrics.h"

namespace lamina::metrics {
namespace {

using detail::built_in_metric;
using detail::epsilon;
using detail::part;

/// Both with a last axis of columns, which a vector gets.
std::pair<Tensor, Tensor> aligned_tables(const Tensor& y_true, const Tensor& y_pred, const char* metric) {
  require(y_pred.rank() > 0, "{} needs an output of shape (batch, …, columns), got a scalar.", metric);
  const Tensor table = y_pred.rank() == 1 ? ops::expand_dims(y_pred, -1) : y_pred;
  return {ops::reshape(detail::aligned(y_true, table).first, table.shape()), table};
}

/// A row of weighted column sums for each table. The steps of a sequence count as rows.
Tensor column_sums(const Tensors& tables, const Tensor& weights) {
  Ints leading(tables[0].rank() - 1);
  std::iota(leading.begin(), leading.end(), 0);
  Tensors sums;
  for (const Tensor& table : tables) sums.push_back(ops::sum(detail::weighted(table, weights), {.axis = leading}));
  return ops::stack(sums);
}

class FScore final : public detail::SummingMetric {
 public:
  explicit FScore(FBetaOptions options) : options_(std::move(options)) {}

 private:
  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const auto [targets, y] = aligned_tables(y_true, y_pred, "an F-score");
    // One unit is always its row's largest.
    const std::optional<double> threshold =
        y.shape().back() == 1 ? options_.threshold.value_or(0.5) : options_.threshold;
    // A row of zeros predicts nothing.
    const Tensor is_found =
        threshold ? y > *threshold
                  : ops::logical_and(y >= ops::max(y, {.axis = -1, .keepdims = true}), ops::abs(y) > 1e-9);
    const Tensor found = ops::cast(is_found, DType::float32);
    return column_sums({found * targets, found, targets}, detail::weights_for(y, sample_weight, y_pred));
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

/// The targets' spread is a small difference of large sums where their mean is large. A running mean would avoid that,
/// but ranks and clients can only add their states. So the sums are float64, and each square is split into two halves
/// of 24 bits, whose sums are exact where the difference is small.
class R2 final : public detail::SummingMetric {
 public:
  explicit R2(R2Options options) : options_(std::move(options)) {}

 private:
  enum Row : uint8_t { weight, target, high_square, squared_error, count, low_square };

  static Tensor rounded_to_float(const Tensor& x) { return ops::cast(ops::cast(x, DType::float32), DType::float64); }

  Tensor sums_of(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const auto [given, predicted] = aligned_tables(y_true, y_pred, "R2Score");
    const Tensor targets = ops::cast(given, DType::float64), ones = ops::ones_like(targets);
    const Tensor squares = ops::square(targets), high = rounded_to_float(squares);
    const Tensor errors = ops::square(targets - ops::cast(predicted, DType::float64));
    const Tensor weights = detail::weights_for(targets, sample_weight, y_pred);
    return ops::concatenate({column_sums({ones, targets, high, errors}, weights),
                             column_sums({ones}, detail::weights_for(targets, {}, y_pred)),
                             column_sums({squares - high}, weights)});
  }

  /// The sum of the squared distances from the mean. It is 0 for constant targets, also where weights have rounded.
  static Tensor spread_of(const Tensor& sums) {
    const Tensor total = part(sums, weight),
                 center = rounded_to_float(detail::divide_or_zero(part(sums, target), total));
    const Tensor square = ops::square(center), high = rounded_to_float(square),
                 rest = part(sums, target) - total * center;
    const Tensor spread = (part(sums, high_square) - total * high - 2 * center * rest) +
                          (part(sums, low_square) - total * (square - high)) -
                          detail::divide_or_zero(rest * rest, total);
    return ops::where(spread <= 1e-15 * part(sums, high_square), 0, spread);
  }

  Tensor result_of(const Tensor& sums) const override {
    const Tensor spread = spread_of(sums), errors = part(sums, squared_error);
    // A constant target scores 1 if it is met exactly, and else 0.
    const Tensor is_met = ops::logical_and(ops::equal(errors, 0), part(sums, weight) > 0);
    Tensor score = ops::where(ops::equal(spread, 0), ops::cast(is_met, DType::float64), 1 - errors / spread);
    if (options_.class_aggregation == "uniform_average") score = ops::mean(score);
    if (options_.class_aggregation == "variance_weighted_average")
      score =
          ops::where(ops::equal(ops::sum(spread), 0), ops::mean(score), ops::sum(spread * score) / ops::sum(spread));
    if (options_.num_regressors > 0) {
      // Keras counts each value as a sample, and does not adjust where there are too few.
      const Tensor samples = ops::sum(part(sums, count)), freedom = samples - 1 - options_.num_regressors;
      score = ops::where(freedom > 0, 1 - (1 - score) * (samples - 1) / freedom, score);
    }
    return ops::cast(score, DType::float32);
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
    Tensor weights = detail::weighted(tensor(1), detail::weights_for(found, sample_weight, y_pred));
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
