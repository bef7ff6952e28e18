#include "core/losses/scores_in_pieces.h"

#include <lamina/graph/internal/ops.h>

#include "core/losses/loss_facts.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"

namespace lamina::detail {

bool is_sparse_crossentropy(const Loss& loss) {
  return is_built_in(loss) && class_of(loss) == "SparseCategoricalCrossentropy" && loss.traits().class_axis == -1;
}

std::optional<ClassScores> scores_in_pieces(const Loss& loss, const Tensor& labels, const Tensor& y_pred,
                                            const Tensor& mask) {
  if (!is_sparse_crossentropy(loss)) return {};
  const Tensor logits = logits_of(y_pred, "softmax");
  if (!logits.defined() && !takes_logits(loss)) return {};
  return scores_from_product(logits.defined() ? logits : y_pred, labels,
                             mask.defined() ? ops::cast(lined_up(mask, labels), DType::boolean) : mask);
}

Tensor counted_labels(const Tensor& labels, int ignored, const Tensor& mask) {
  const Tensor counts = ops::not_equal(labels, ignored);
  return mask.defined() ? ops::logical_and(counts, lined_up(mask, counts)) : counts;
}

Loss in_pieces(const Loss& loss) {
  if (!is_sparse_crossentropy(loss)) return loss;
  const auto values = [loss](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor labels = class_labels(y_true, y_pred, -1);
    const std::optional<int> ignored = loss.traits().ignore_class;
    const Tensor counts = ignored ? counted_labels(labels, *ignored, y_pred.mask()) : y_pred.mask();
    const std::optional<ClassScores> scores = scores_in_pieces(loss, labels, y_pred, counts);
    if (!scores) return loss.values(y_true, y_pred);
    const Tensor& each = scores->cross_entropy;
    return ignored ? each.with_mask(ops::reshape(counts, each.shape())) : each;
  };
  return {loss.config(), values, loss.traits()};
}

}  // namespace lamina::detail
