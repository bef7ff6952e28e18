#pragma once

// Lining targets up with predictions. Unlike in Keras, targets never broadcast: that gives a wrong loss in silence.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Targets and predictions of one shape and type, where either may have had a last axis of length 1 more.
std::pair<Tensor, Tensor> aligned(const Tensor& y_true, const Tensor& y_pred);

/// Class numbers in the shape of `y_pred` without its class axis. They may have had length 1 there.
Tensor class_labels(const Tensor& y_true, const Tensor& y_pred, int class_axis);

/// The prediction for each label's class, on the last axis; 0 where a label is no class.
Tensor value_at_label(const Tensor& labels, const Tensor& y_pred);

}  // namespace lamina::detail
