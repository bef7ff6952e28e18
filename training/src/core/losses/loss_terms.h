#pragma once

// Several losses on the same targets, and losses on the pixels that have a class.

#include <lamina/training/losses.h>

namespace lamina::detail {

/// Whether it is Dice or Tversky, which sum over the pixels before they divide.
bool is_overlap(const Loss& loss);
/// The loss of a sum that says most about the targets and the output: a sparse one, or else a cross-entropy.
const Loss& leading_loss(const std::vector<Loss>& losses);

/// What the losses of one output are computed from.
struct LossInputs {
  Tensor y_true, y_pred;
  /// Either may be undefined. `counts` is false for the pixels that have no class.
  Tensor sample_weight = {}, counts = {};
};
/// Computes one loss of an output. Class numbers for `leading` become one-hot for a built-in loss that needs that.
Tensor term_of(const Loss& loss, const Loss& leading, const LossInputs& inputs);

}  // namespace lamina::detail
