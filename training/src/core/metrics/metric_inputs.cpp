#include "core/metrics/metric_inputs.h"

#include <lamina/graph/internal/ops.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <map>

#include "core/losses/loss_facts.h"
#include "core/losses/loss_functions.h"
#include "core/losses/scores_in_pieces.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"

namespace lamina::detail {
namespace {

/// What a metric is defined for.
enum class Expects : uint8_t {
  anything,
  /// `accuracy`, which tells the rest from the shapes.
  any_classes,
  /// Targets of 0 and 1, and the probability of 1.
  two_classes,
  /// One-hot targets, and a probability for each column.
  columns,
  /// One-hot targets, and probabilities that add up to 1.
  distribution,
  /// Class numbers, and such probabilities.
  sparse_distribution,
  /// The class numbers of both.
  decisions,
};

/// A metric's class and arguments, however its name was spelt.
class MetricFacts {
 public:
  explicit MetricFacts(const Config& config) {
    if (!config.is_text() && !(config.is_map() && config.keys().size() == 1)) return;
    if (config.is_map()) arguments_ = config.at(config.class_name());
    const Config* wrapped = argument("fn");
    const bool is_wrapper = wrapped != nullptr && wrapped->family() == "losses";
    key_ = io::folded(is_wrapper ? wrapped->arguments().at("name").as_text() : config.class_name());
    if (config.is_text() && key_ == "accuracy") key_ = "acc";
  }

  Expects expects() const {
    static const std::map<Expects, std::vector<std::string_view>> keys = {
        {Expects::any_classes, {"acc"}},
        {Expects::two_classes,
         {"auc", "bce", "binaryaccuracy", "binarycrossentropy", "binaryfocalcrossentropy", "binaryiou",
          "falsenegatives", "falsepositives", "precision", "precisionatrecall", "recall", "recallatprecision",
          "sensitivityatspecificity", "specificityatsensitivity", "truenegatives", "truepositives"}},
        {Expects::columns, {"dice", "f1score", "fbetascore", "kldivergence", "tversky"}},
        {Expects::distribution,
         {"categoricalaccuracy", "categoricalcrossentropy", "categoricalfocalcrossentropy", "topkcategoricalaccuracy"}},
        {Expects::sparse_distribution,
         {"sparsecategoricalaccuracy", "sparsecategoricalcrossentropy", "sparsetopkcategoricalaccuracy"}},
        {Expects::decisions, {"accuracy", "iou", "meaniou", "onehotiou", "onehotmeaniou"}}};
    const auto found =
        std::ranges::find_if(keys, [&](const auto& entry) { return std::ranges::count(entry.second, key_); });
    return found != keys.end() && !flag("from_sorted_ids") ? found->first : Expects::anything;
  }

  /// Null if it is not given.
  const Config* argument(const char* name) const {
    const Config* value = arguments_.is_map() ? arguments_.find(name) : nullptr;
    return value != nullptr && !value->is_null() ? value : nullptr;
  }
  bool flag(const char* name, bool fallback = false) const {
    const Config* value = argument(name);
    return value != nullptr ? *value == Config(true) : fallback;
  }

  std::vector<Config> thresholds() const {
    const Config* given = argument(argument("threshold") != nullptr ? "threshold" : "thresholds");
    return given != nullptr ? given->one_or_more() : std::vector<Config>();
  }
  /// Keras's manual has users write `threshold: 0` for logits, and no probability is cut there.
  bool has_thresholds_for_logits() const {
    const auto is_probability = [](const Config& each) { return each.as_real() > 0 && each.as_real() < 1; };
    return key_ != "auc" && !thresholds().empty() && std::ranges::none_of(thresholds(), is_probability);
  }
  /// Whether only the order of a row's scores counts. Logits then serve better, since probabilities round to ties.
  bool needs_only_order() const {
    if (!thresholds().empty()) return false;
    return key_ == "acc" || key_.ends_with("categoricalaccuracy") || key_.ends_with("score") || argument("top_k");
  }
  bool is_sparse_accuracy() const { return key_ == "acc" || key_ == "sparsecategoricalaccuracy"; }
  bool sums_over_pixels() const { return key_ == "dice" || key_ == "tversky"; }
  bool has_own_axis() const { return argument("axis") != nullptr && *argument("axis") != Config(-1); }
  bool takes_class_numbers() const { return flag("sparse_y_true", !key_.starts_with("onehot")); }
  bool picks_classes() const { return argument("class_id") || argument("top_k") || flag("multi_label"); }

  /// How a metric of two classes can be used on more.
  const char* remedy() const {
    if (key_ == "auc") return "Give it `multi_label: true` for the mean over the classes.";
    if (key_.starts_with("precision") || key_.starts_with("recall") || key_.starts_with("s"))
      return "Name the positive one as its `class_id`, or use F1Score, which scores each class.";
    return "Use `accuracy`, or F1Score, which scores each class.";
  }

 private:
  std::string key_;
  Config arguments_;
};

/// A classifier's targets and predictions, on their way to one metric.
class MetricInputs {
 public:
  MetricInputs(const OutputKind& kind, const std::optional<Loss>& loss, Tensor y_true, Tensor y_pred)
      : loss_(loss),
        targets_(std::move(y_true)),
        scores_(std::move(y_pred)),
        mask_(scores_.mask()),
        is_logits_(gives_logits(kind, loss)),
        is_probability_(kind.is_probability()),
        is_exclusive_(kind.form == OutputKind::Form::softmax) {
    if (!loss) return;
    const std::optional<int> axis = class_axis_of(*loss);
    axis_ = axis.value_or(-1);
    is_exclusive_ |= axis.has_value();
    ignored_class_ = loss->traits().ignore_class;
    has_signs_ = is_hinge(*loss);
  }

  void update(const Metric& metric, Tensor sample_weight, bool by_steps) {
    const MetricFacts facts(metric.config());
    const bool is_classifier = (is_logits_ || is_probability_ || is_exclusive_) && scores_.rank() > 0;
    if (facts.expects() != Expects::anything && is_classifier) convert(facts);
    if (facts.is_sparse_accuracy() && has_class_numbers()) to_hits();
    if (by_steps && facts.expects() == Expects::anything) leave_out_ignored(Expects::anything);
    // A metric may refuse a label that is no class, though the mask hides it.
    if (by_steps && has_class_numbers()) targets_ = ops::maximum(targets_, 0);
    if (by_steps && facts.expects() != Expects::anything) steps_to_samples(sample_weight);
    metric.update_state(targets_, scores_.with_mask(mask_), sample_weight);
  }

 private:
  void convert(const MetricFacts& metric) {
    if (has_signs_) targets_ = ops::cast(targets_ > 0, scores_.dtype());
    if (metric.has_own_axis()) {
      if (metric.expects() != Expects::decisions && !metric.flag("from_logits")) to_probabilities();
      return;
    }
    move_classes_last();
    if (!is_single_unit() && !scores_.shape().back().known()) return;
    if (has_class_numbers()) leave_out_ignored(metric.expects());
    switch (metric.expects()) {
      case Expects::two_classes: return to_two_classes(metric);
      case Expects::decisions: return to_decisions(metric);
      case Expects::columns:
        to_one_hot();
        if (metric.sums_over_pixels()) return clear_masked_pixels();
        break;
      case Expects::distribution: to_one_hot(); [[fallthrough]];
      case Expects::sparse_distribution:
        if (is_single_unit())
          return to_two_units(metric.expects() == Expects::distribution, metric.flag("from_logits"));
        break;
      default: break;
    }
    if (!metric.flag("from_logits") && (is_single_unit() || !metric.needs_only_order())) to_probabilities();
  }

  bool is_single_unit() const { return scores_.rank() == 1 || scores_.shape().back() == 1; }
  int64_t classes() const { return scores_.shape().back(); }
  bool has_class_numbers() const {
    if (!is_exclusive_ || is_single_unit()) return false;
    return targets_.rank() + 1 == scores_.rank() || (targets_.rank() == scores_.rank() && targets_.shape().back() == 1);
  }
  Tensor labels() const { return class_labels(targets_, scores_, -1); }

  void move_classes_last() {
    if (targets_.rank() == scores_.rank()) targets_ = ops::moveaxis(targets_, axis_, -1);
    scores_ = ops::moveaxis(scores_, std::exchange(axis_, -1), -1);
  }

  /// An ignored label that is one of the classes still counts where it does in Keras.
  void leave_out_ignored(Expects expects) {
    if (!ignored_class_) return;
    const bool keras_takes_it =
        expects == Expects::any_classes || expects == Expects::sparse_distribution || expects == Expects::decisions;
    if (keras_takes_it && *ignored_class_ >= 0 && *ignored_class_ < classes()) return;
    mask_ = counted_labels(labels(), *ignored_class_, mask_);
  }

  /// Where the loss works in pieces, it knows the likeliest class. Two classes then stand for all: a hit, and a miss.
  void to_hits() {
    const std::optional<ClassScores> scores = loss_ ? scores_in_pieces(*loss_, labels(), scores_, mask_) : std::nullopt;
    if (!scores) return;
    targets_ = ops::cast(ops::not_equal(scores->likeliest, labels()), DType::int32);
    scores_ = ops::one_hot(targets_ * 0, 2);
  }

  void steps_to_samples(Tensor& sample_weight) {
    const Shape steps = {scores_.shape()[0], scores_.shape()[1]};
    if (sample_weight.defined()) sample_weight = ops::broadcast_to(lined_up(sample_weight, ops::ones(steps)), steps);
    for (Tensor* each : {&targets_, &scores_, &mask_, &sample_weight}) {
      if (!each->defined()) continue;
      Shape shape(each->shape().begin() + 1, each->shape().end());
      shape[0] = steps.elements();
      *each = ops::reshape(*each, shape);
    }
  }

  void to_one_hot() {
    if (has_class_numbers()) targets_ = ops::one_hot(labels(), classes());
  }

  void to_probabilities() {
    if (!std::exchange(is_logits_, false)) return;
    scores_ = is_exclusive_ && !is_single_unit() ? ops::softmax(scores_, axis_) : ops::sigmoid(scores_);
    is_probability_ = true;
  }

  /// A mask cannot take a pixel out of a score of the whole picture, but zeros add nothing to its sums.
  void clear_masked_pixels() {
    to_probabilities();
    if (!mask_.defined() || scores_.rank() != 4) return;
    targets_ = targets_ * lined_up(mask_, targets_);
    scores_ = scores_ * lined_up(std::exchange(mask_, {}), scores_);
  }

  void to_binary_logits() {
    if (!is_probability_) return;
    const Tensor behind = logits_of(scores_, "sigmoid"), clipped = ops::clip(scores_, epsilon, 1 - epsilon);
    scores_ = behind.defined() ? behind : ops::log(clipped) - ops::log1p(-clipped);
  }

  void to_two_classes(const MetricFacts& metric) {
    const bool wants_logits = metric.flag("from_logits") || (is_logits_ && metric.has_thresholds_for_logits());
    if (metric.picks_classes()) to_one_hot();
    if (has_class_numbers()) {
      require(classes() == 2, "it tells two classes apart, but the output has {}. {}", classes(), metric.remedy());
      to_probabilities();
      targets_ = ops::expand_dims(labels(), -1);
      scores_ = ops::slice(scores_, {.axis = -1, .start = 1});
    }
    if (wants_logits) return to_binary_logits();
    if (!metric.needs_only_order()) to_probabilities();
  }

  /// The largest of one unit is always that unit, so it becomes the second of two.
  void to_two_units(bool with_targets, bool as_logits) {
    to_probabilities();
    const auto both = [](const Tensor& one) {
      const Tensor column = one.rank() > 1 && one.shape().back() == 1 ? one : ops::expand_dims(one, -1);
      return ops::concatenate({1 - column, column}, -1);
    };
    if (with_targets) targets_ = both(targets_);
    scores_ = as_logits ? ops::log(ops::maximum(both(scores_), epsilon)) : both(scores_);
  }

  void to_decisions(const MetricFacts& metric) {
    const bool has_winner = is_exclusive_ && !is_single_unit();
    if (!metric.takes_class_numbers()) {
      to_one_hot();
    } else if (has_winner && !has_class_numbers()) {
      targets_ = ops::argmax(targets_);
    }
    if (!metric.flag("sparse_y_pred", true)) {
      if (is_single_unit()) to_two_units(!metric.takes_class_numbers(), false);
      return;
    }
    scores_ = ops::cast(has_winner ? ops::argmax(scores_) : scores_ > (is_logits_ ? 0 : 0.5), scores_.dtype());
  }

  const std::optional<Loss>& loss_;
  Tensor targets_, scores_, mask_;
  bool is_logits_, is_probability_;
  /// Whether each position has one of several classes.
  bool is_exclusive_;
  /// Whether the targets may be -1 and 1.
  bool has_signs_ = false;
  int axis_ = -1;
  std::optional<int> ignored_class_;
};

}  // namespace

void update_metric(const Metric& metric, const OutputKind& kind, const std::optional<Loss>& loss, const Tensor& y_true,
                   const Tensor& y_pred, const Tensor& sample_weight, bool by_steps) {
  try {
    MetricInputs(kind, loss, y_true, y_pred).update(metric, sample_weight, by_steps);
  } catch (InputError& error) {
    error.add_context(format_text("in the metric '{}', ", metric.name()));
    throw;
  }
}

}  // namespace lamina::detail
