#pragma once

// A sparse cross-entropy over many classes, and its accuracy, without the logits of all rows at once.

#include <lamina/graph/internal/class_scores.h>
#include <lamina/training/losses.h>

namespace lamina::detail {

/// Whether it is lamina's own sparse cross-entropy, over the last axis.
bool is_sparse_crossentropy(const Loss& loss);

/// Nothing unless `loss` is that one, and the trace shows the product behind `y_pred`. Only the places where `mask`
/// holds are scored; it may be undefined.
std::optional<ClassScores> scores_in_pieces(const Loss& loss, const Tensor& labels, const Tensor& y_pred,
                                            const Tensor& mask);

/// Which labels count: those that are not `ignored`, and that `mask`, which may be undefined, keeps.
Tensor counted_labels(const Tensor& labels, int ignored, const Tensor& mask);

/// The same loss, which works in pieces where it can. Its gradient then passes by the predictions, so it is only for a
/// step that differentiates with respect to weights.
Loss in_pieces(const Loss& loss);

}  // namespace lamina::detail
