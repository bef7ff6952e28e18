#pragma once

// Lining targets up with predictions. Unlike in Keras, targets never broadcast: that gives a wrong loss in silence.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Targets and predictions of one rank, if either had a last axis of length 1 more, and else as they are.
std::pair<Tensor, Tensor> of_one_rank(Tensor y_true, Tensor y_pred);

/// Targets and predictions of one shape and type, where either may have had a last axis of length 1 more.
std::pair<Tensor, Tensor> aligned(const Tensor& y_true, const Tensor& y_pred);

/// Class numbers in the shape of `y_pred` without its class axis. They may have had length 1 there.
Tensor class_labels(const Tensor& y_true, const Tensor& y_pred, int class_axis);

/// The prediction for each label's class, on the last axis; 0 where a label is no class.
Tensor value_at_label(const Tensor& labels, const Tensor& y_pred);

/// Above it, a number's square overflows. Such numbers are the no-data markers of rasters and sensors.
double largest_squarable(DType dtype);

/// The targets with 0 for each NaN, infinity and no-data marker that the output's mask or a weight of 0 leaves out,
/// since 0 times NaN would still be NaN. `sample_weight` may be undefined.
Tensor without_masked_gaps(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight);

}  // namespace lamina::detail
