// Which outputs are classifiers, what they confuse, and how they compare with the commonest class.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"
#include "report/markup.h"
#include "report/scorer.h"

namespace lamina::detail {
namespace {

/// The values of one position along the class axis.
struct ClassValues {
  const float* first;
  int64_t stride;
  int count;

  float operator[](int index) const { return first[index * stride]; }
  /// -1 if one is NaN.
  int largest() const {
    int best = 0;
    for (int i = 0; i < count; ++i) {
      if (std::isnan((*this)[i])) return -1;
      if ((*this)[i] > (*this)[best]) best = i;
    }
    return best;
  }
  bool is_one_hot() const {
    int ones = 0;
    for (int i = 0; i < count; ++i) ones += (*this)[i] == 0 ? 0 : ((*this)[i] == 1 ? 1 : 2);
    return ones == 1;
  }
};

/// Where the positions of a batch lie among an output's values.
struct ClassLayout {
  ClassLayout(const Shape& shape, int class_axis) {
    const int axis = shape.rank() > 1 ? shape.axis(class_axis) : 0;
    width = shape.rank() > 1 ? static_cast<int>(shape[axis].code()) : 1;
    stride = Shape(shape.begin() + axis + 1, shape.end()).elements();
    positions = int64_t{shape.elements()} / width;
  }

  int classes() const { return std::max(width, 2); }
  ClassValues at(const std::vector<float>& values, int64_t position) const {
    return {&values[position / stride * stride * width + position % stride], stride, width};
  }

  int width;
  int64_t stride, positions;
};

/// How well some answers agree with the true classes.
struct Agreement {
  explicit Agreement(int classes = 0) : truths(classes), answers(classes), hits(classes) {}

  /// An answer of -1 is none.
  void add(int truth, int answer) {
    ++truths[truth];
    if (answer >= 0) ++answers[answer];
    if (answer == truth) ++hits[truth];
  }
  double accuracy() const {
    return std::reduce(hits.begin(), hits.end(), 0.0) / std::reduce(truths.begin(), truths.end(), 0.0);
  }
  /// As in Keras, over the classes that occur in the truths or the answers.
  double mean_iou() const {
    double sum = 0, count = 0;
    for (size_t i = 0; i < hits.size(); ++i) {
      if (truths[i] + answers[i] == 0) continue;
      sum += hits[i] / (truths[i] + answers[i] - hits[i]);
      ++count;
    }
    return sum / count;
  }

  std::vector<double> truths, answers, hits;
};

class ClassScorer final : public Scorer {
 public:
  explicit ClassScorer(const ScoredOutput& output)
      : output_(output), threshold_(static_cast<float>(threshold_of(output.model, output.index))) {
    confusion_.output = output.model.output_names().at(output.index);
    if (output.targets.size() == 1) confusion_.class_names = output.targets[0].categories.names();
    const std::optional<Loss> loss = losses_of(output.model).at(output.index);
    if (!loss) return;
    takes_soft_targets_ = class_of(*loss).starts_with("Categorical");
    axis_ = class_axis_of(*loss).value_or(-1);
    ignored_ = loss->traits().ignore_class;
    is_hinge_ = is_hinge(*loss);
  }

  void learn(const OutputBatch& batch) override {
    const ClassLayout layout(batch.shape, axis_);
    learned_.resize(std::max<size_t>(learned_.size(), layout.classes()));
    for (const int truth : truths_in(batch, layout)) {
      if (truth >= 0) ++learned_[truth];
    }
  }

  bool add(const OutputBatch& batch) override {
    const ClassLayout layout(batch.shape, axis_);
    const std::vector<int> truths = truths_in(batch, layout);
    if (truths.empty() || std::ranges::count(truths, no_class) > 0) return false;
    if (confusion_.classes == 0) start(batch, layout);
    if (confusion_.classes != layout.classes()) return false;

    std::vector<int> predicted(layout.positions);
    const int64_t per_row = layout.positions / std::ssize(batch.rows);
    for (int64_t position = 0; position < layout.positions; ++position) {
      const ClassValues scores = layout.at(batch.predictions, position);
      const int largest = scores.largest(), truth = truths[position];
      const int answer = predicted[position] = layout.width > 1 || largest < 0 ? largest : int{scores[0] > threshold_};
      if (truth == not_counted) continue;
      ++(answer < 0 ? confusion_.unpredicted : confusion_.counts[{truth, answer}]);
      own_.add(truth, answer);
      const int last = class_numbered(output_.last_value(0, batch.rows[position / per_row]), layout);
      uses_last_ |= last >= 0;
      trivial_.add(truth, last >= 0 ? last : commonest_);
    }
    if (masks_) masks_->offer(batch.inputs[0], batch.shape[1], batch.shape[2], truths, predicted, output_.rows);
    return true;
  }

  void finish(Assessment& assessment) override {
    std::string answer;
    if (commonest_ >= 0) answer = "the commonest class, " + shortened(confusion_.name_of(commonest_), 40);
    if (uses_last_) answer = "the last value";
    const auto add = [&](const char* measure, double (Agreement::*score)() const) {
      assessment.scores.push_back(
          score_of(output_.name, measure, (own_.*score)(), answer.empty() ? NAN : (trivial_.*score)(), answer));
    };
    add("accuracy", &Agreement::accuracy);
    if (masks_) {
      add("mean IoU", &Agreement::mean_iou);
      masks_->confusion = assessment.confusions.size();
      assessment.masks.push_back(*std::move(masks_));
    }
    assessment.confusions.push_back(std::move(confusion_));
  }

 private:
  static constexpr int no_class = -1, not_counted = -2;

  void start(const OutputBatch& batch, const ClassLayout& layout) {
    confusion_.classes = layout.classes();
    own_ = trivial_ = Agreement(layout.classes());
    if (std::ssize(learned_) == layout.classes())
      commonest_ = static_cast<int>(std::ranges::max_element(learned_) - learned_.begin());
    confusion_.is_by_position = layout.positions > batch.shape[0].code();
    if (batch.shape.rank() == 4 && layout.stride == 1 && batch.inputs[0].rank() == 4) masks_.emplace();
  }

  /// Each position's class. Empty if the targets do not line up with the output.
  std::vector<int> truths_in(const OutputBatch& batch, const ClassLayout& layout) const {
    const bool has_labels = std::ssize(batch.targets) == layout.positions;
    if (!has_labels && std::ssize(batch.targets) != layout.positions * layout.width) return {};
    const std::vector<bool> counted = batch.counted(layout.positions);
    std::vector<int> truths(layout.positions, not_counted);
    for (int64_t i = 0; i < layout.positions; ++i) {
      if (!counted[i] || (has_labels && ignored_ && batch.targets[i] == static_cast<float>(*ignored_))) continue;
      truths[i] = has_labels ? class_numbered(batch.targets[i], layout) : class_in(layout.at(batch.targets, i));
    }
    return truths;
  }

  int class_numbered(float label, const ClassLayout& layout) const {
    if (is_hinge_ && label == -1) return 0;
    const bool is_class = label >= 0 && label < static_cast<float>(layout.classes()) && label == std::trunc(label);
    return is_class ? static_cast<int>(label) : no_class;
  }
  int class_in(const ClassValues& targets) const {
    return takes_soft_targets_ || targets.is_one_hot() ? targets.largest() : no_class;
  }

  ScoredOutput output_;
  float threshold_;
  int axis_ = -1;
  std::optional<int> ignored_;
  bool takes_soft_targets_ = false, is_hinge_ = false;

  /// How often each class occurs in training.
  Ints learned_;
  int commonest_ = no_class;
  bool uses_last_ = false;
  Agreement own_, trivial_;
  Confusion confusion_;
  std::optional<MaskGallery> masks_;
};

}  // namespace

bool suggests_classes(const ScoredOutput& output) {
  const Objective::Output& compiled = steps_of(output.model).objective.outputs()[output.index];
  const std::string loss = compiled.loss ? class_of(*compiled.loss) : "";
  const auto is_accuracy = [](const Metric& metric) { return metric.name().ends_with("accuracy"); };
  return (compiled.loss && compiled.loss->traits().class_axis) || loss.ends_with("Crossentropy") ||
         loss.ends_with("Hinge") || loss == "Dice" || loss == "Tversky" ||
         std::ranges::any_of(compiled.all_metrics(), is_accuracy) ||
         std::ranges::any_of(output.targets, &ColumnEncoding::is_category);
}

std::unique_ptr<Scorer> class_scorer(const ScoredOutput& output) {
  const std::optional<Loss> loss = losses_of(output.model).at(output.index);
  // CTC's labels do not line up with its steps.
  if (!suggests_classes(output) || (loss && class_of(*loss) == "CTC") || output.targets.size() > 1) return nullptr;
  // The last axis may then be the horizons, with one unit for each.
  const bool has_horizons = output.series != nullptr && output.series->horizons.size() > 1;
  if (has_horizons && output.model.outputs()[output.index].rank() == 2) return nullptr;
  return std::make_unique<ClassScorer>(output);
}

}  // namespace lamina::detail
