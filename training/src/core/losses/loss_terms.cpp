#include "core/losses/loss_terms.h"

#include <algorithm>

#include "core/losses/loss_facts.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"

namespace lamina::detail {

bool is_overlap(const Loss& loss) { return class_of(loss) == "Dice" || class_of(loss) == "Tversky"; }

const Loss& leading_loss(const std::vector<Loss>& losses) {
  return *std::ranges::max_element(losses, {}, [](const Loss& loss) {
    return loss.traits().class_axis ? 2 : int{class_of(loss).ends_with("Crossentropy")};
  });
}

Tensor term_of(const Loss& loss, const Loss& leading, const LossInputs& inputs) {
  auto [y_true, y_pred, sample_weight, counts] = inputs;
  const Loss::Traits& traits = leading.traits();
  if (traits.class_axis && !loss.traits().class_axis && is_built_in(loss)) {
    const int axis = y_pred.shape().axis(*traits.class_axis);
    const Tensor labels = class_labels(y_true, y_pred, axis);
    y_true = ops::moveaxis(ops::one_hot(labels, y_pred.shape()[axis]), -1, axis);
    if (traits.ignore_class && axis == y_pred.rank() - 1) {
      const Tensor is_labelled = ops::not_equal(labels, *traits.ignore_class);
      counts = counts.defined() ? ops::logical_and(counts, is_labelled) : is_labelled;
    }
  }
  if (!counts.defined()) return loss(y_true, y_pred, sample_weight);
  if (!is_overlap(loss)) return loss(y_true, y_pred.with_mask(counts), sample_weight);
  // Its value is none of a pixel, so a weight cannot take a pixel out. Zeros add nothing to its sums.
  const bool weighs_rows = sample_weight.defined() && sample_weight.rank() == 1;
  return loss(y_true * lined_up(counts, y_true), y_pred * lined_up(counts, y_pred),
              weighs_rows ? sample_weight : Tensor());
}

}  // namespace lamina::detail
