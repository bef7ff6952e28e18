// Which outputs are classifiers, and what they confuse.

#include "report/confusion.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <cmath>

#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

/// The values of one position along the class axis.
struct Scores {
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

/// An output whose loss or metrics suggest classes. Its targets decide.
class Candidate {
 public:
  static std::optional<Candidate> of(const Model& model, size_t index) {
    const Objective::Output& output = steps_of(model).objective.outputs()[index];
    const std::string loss = output.loss ? detail::class_of(*output.loss) : "";
    const Loss::Traits traits = output.loss ? output.loss->traits() : Loss::Traits();
    const auto is_accuracy = [](const Metric& metric) { return metric.name().ends_with("accuracy"); };
    const bool suggests_classes = traits.class_axis || loss.ends_with("Crossentropy") || loss.ends_with("Hinge") ||
                                  std::ranges::any_of(output.metrics, is_accuracy) ||
                                  std::ranges::any_of(output.weighted_metrics, is_accuracy);
    // CTC's labels do not line up with its steps.
    if (!suggests_classes || loss == "CTC") return {};

    Candidate candidate;
    candidate.index = index;
    candidate.confusion.output = output.name;
    candidate.takes_soft_targets_ = loss.starts_with("Categorical");
    candidate.axis_ = output.loss ? class_axis_of(*output.loss).value_or(-1) : -1;
    candidate.ignored_ = traits.ignore_class;
    candidate.is_hinge_ = loss.ends_with("Hinge");
    candidate.threshold_ = static_cast<float>(threshold_of(model, index));
    return candidate;
  }

  /// Returns false if these targets are no classes. `mask` covers the leading axes.
  bool add(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask) {
    const std::vector<float> targets = y_true.to_vector<float>(), predictions = y_pred.to_vector<float>();
    const std::vector<int32_t> counted = mask.to_vector<int32_t>();
    const Shape& shape = y_pred.shape();
    const int axis = shape.rank() > 1 ? shape.axis(axis_) : 0;
    const int width = shape.rank() > 1 ? static_cast<int>(shape[axis].code()) : 1;
    const int64_t stride = Shape(shape.begin() + axis + 1, shape.end()).elements();
    const int64_t positions = std::ssize(predictions) / width;
    const bool has_labels = std::ssize(targets) == positions;
    if ((!has_labels && targets.size() != predictions.size()) || positions % std::ssize(counted) != 0) return false;
    if (confusion.classes != 0 && confusion.classes != std::max(width, 2)) return false;
    confusion.classes = std::max(width, 2);
    confusion.is_by_position = positions > shape[0].code();

    for (int64_t position = 0; position < positions; ++position) {
      if (counted[position / (positions / std::ssize(counted))] == 0) continue;
      if (has_labels && ignored_ && targets[position] == static_cast<float>(*ignored_)) continue;
      const int64_t first = position / stride * stride * width + position % stride;
      const int truth = has_labels ? class_numbered(targets[position]) : class_of({&targets[first], stride, width});
      if (truth < 0) return false;
      const Scores scores = {&predictions[first], stride, width};
      const int largest = scores.largest();
      if (largest < 0) {
        ++confusion.unpredicted;
      } else {
        ++confusion.counts[{truth, width > 1 ? largest : int{scores[0] > threshold_}}];
      }
    }
    return true;
  }

  size_t index = 0;
  Confusion confusion;

 private:
  // Both give -1 for what is no class.
  int class_numbered(float label) const {
    if (is_hinge_ && label == -1) return 0;
    const bool is_class = label >= 0 && label < static_cast<float>(confusion.classes) && label == std::trunc(label);
    return is_class ? static_cast<int>(label) : -1;
  }
  int class_of(const Scores& targets) const {
    return takes_soft_targets_ || targets.is_one_hot() ? targets.largest() : -1;
  }

  int axis_ = -1;
  std::optional<int> ignored_;
  bool takes_soft_targets_ = false, is_hinge_ = false;
  float threshold_ = 0;
};

/// Each output, and then its mask.
Function<Tensors(const Tensors&)> masked_inference(const Network& network) {
  return function(
      [network](const Tensors& x) {
        Tensors results;
        for (const Tensor& output : network(x, {.training = false}, {})) {
          results.push_back(output);
          results.push_back(output.mask().defined() ? output.mask() : tensor(1, DType::boolean));
        }
        return results;
      },
      {.name = "confusion_step"});
}

void add_batches(std::vector<Candidate>& candidates, const Model& model, const BatchWalk& for_each_batch) {
  const auto infer = masked_inference(model);
  for_each_batch([&](const Data& batch) {
    const Tensors results = infer(batch.x);
    for (auto candidate = candidates.begin(); candidate != candidates.end();) {
      const size_t i = candidate->index;
      const bool fits = candidate->add(batch.y.at(i), results[2 * i], results[2 * i + 1]);
      candidate = fits ? candidate + 1 : candidates.erase(candidate);
    }
    return !candidates.empty();
  });
}

}  // namespace

std::vector<Confusion> count_confusions(const Model& model, const BatchWalk& for_each_batch) {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    if (std::optional<Candidate> candidate = Candidate::of(model, i)) candidates.push_back(std::move(*candidate));
  }
  if (candidates.empty()) return {};

  // A stateful RNN writes in inference, and so does a call that fixes `training`.
  std::vector<std::pair<Variable, Tensor>> snapshots;
  for (const LayerVariables& layer : variables_by_path(model)) {
    for (const Variables* variables : {&layer.saved, &layer.unsaved}) {
      for (const Variable& variable : *variables) snapshots.emplace_back(variable, variable.read());
    }
  }
  const auto restore = [&] {
    for (const auto& [variable, value] : snapshots) variable.assign(value);
  };
  try {
    add_batches(candidates, model, for_each_batch);
  } catch (...) {
    restore();
    throw;
  }
  restore();

  std::vector<Confusion> confusions;
  confusions.reserve(candidates.size());
  for (Candidate& candidate : candidates) confusions.push_back(std::move(candidate.confusion));
  return confusions;
}

}  // namespace lamina::detail
