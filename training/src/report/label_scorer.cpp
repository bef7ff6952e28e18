// Outputs with several labels, each of which is 0 or 1.

#include <cmath>

#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"
#include "report/scorer.h"

namespace lamina::detail {
namespace {

class LabelScorer final : public Scorer {
 public:
  LabelScorer(const ScoredOutput& output, int64_t labels)
      : output_(output), threshold_(threshold_of(output.model, output.index)), surplus_(labels) {}

  void learn(const OutputBatch& batch) override {
    has_learned_ = true;
    const std::vector<bool> counted = batch.counted(std::ssize(batch.targets));
    for (size_t i = 0; i < counted.size(); ++i) {
      if (counted[i]) surplus_[i % surplus_.size()] += batch.targets[i] == 1 ? 1 : -1;
    }
  }

  bool add(const OutputBatch& batch) override {
    if (batch.targets.size() != batch.predictions.size()) return false;
    const std::vector<bool> counted = batch.counted(std::ssize(batch.targets));
    const size_t per_row = counted.size() / batch.rows.size(), targets = output_.targets.size();
    for (size_t i = 0; i < counted.size(); ++i) {
      if (!counted[i]) continue;
      const float truth = batch.targets[i];
      if (truth != 0 && truth != 1) return false;
      // A series' row has each target's horizons, one target after another.
      const float last = output_.last_value(i % per_row * targets / per_row, batch.rows[i / per_row]);
      uses_last_ |= !std::isnan(last);
      const bool trivial = std::isnan(last) ? surplus_[i % surplus_.size()] > 0 : last == 1;
      const float prediction = batch.predictions[i];
      ++total_;
      right_ += (truth == 1 ? prediction > threshold_ : prediction <= threshold_) ? 1 : 0;
      trivially_right_ += trivial == (truth == 1) ? 1 : 0;
    }
    return true;
  }

  void finish(Assessment& assessment) override {
    const char* answer = uses_last_ ? "the last value" : "each label's commonest value";
    assessment.scores.push_back(score_of(output_.name, "binary accuracy", right_ / total_,
                                         has_learned_ ? trivially_right_ / total_ : NAN, has_learned_ ? answer : ""));
  }

 private:
  ScoredOutput output_;
  double threshold_;
  /// For each label, how many more training rows have it than lack it.
  Ints surplus_;
  bool has_learned_ = false, uses_last_ = false;
  double total_ = 0, right_ = 0, trivially_right_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> label_scorer(const ScoredOutput& output) {
  const Shape shape = output.model.outputs()[output.index].shape();
  const std::optional<Loss> loss = losses_of(output.model).at(output.index);
  if (!suggests_classes(output) || (loss && class_axis_of(*loss)) || shape.rank() < 2 || shape.back().code() < 2)
    return nullptr;
  return std::make_unique<LabelScorer>(output, shape.back());
}

}  // namespace lamina::detail
