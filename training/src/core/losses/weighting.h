#pragma once

// How sample weights and masks meet the values of a loss or metric.

#include <lamina/training/losses.h>

namespace lamina::detail {

/// `a / b`, and 0 where `b` is 0.
Tensor divide_or_zero(const Tensor& a, const Tensor& b);

/// Weights or a mask in the type and rank of `values`, whose leading axes they must match or have as 1. Undefined if
/// `weights` is.
Tensor lined_up(const Tensor& weights, const Tensor& values);

/// Whether `lined_up` takes them.
bool lines_up(const Tensor& weights, const Tensor& values);
/// The sample weights times the mask of `y_pred`, lined up with `values`. Undefined without both.
Tensor weights_for(const Tensor& values, const Tensor& sample_weight, const Tensor& y_pred);

/// Either may be undefined, which counts as 1.
Tensor weighted(const Tensor& values, const Tensor& weights);

/// The function of a loss or metric. A bare lambda, which has no description, gets its arguments `of_one_rank`, as a
/// loss function does in Keras: (rows) against (rows, 1) would compare each target with every prediction. Any function
/// that does so all the same is refused.
Loss::Values score_function(const Config& description, Loss::Values function);

/// The function's values. They are one for each step if the weights or the mask are, even where the targets lack a last
/// axis of length 1; a lone value is repeated for each weight.
Tensor values_to_weigh(const Loss::Values& function, const Tensor& y_true, const Tensor& y_pred, const Tensor& weights);

/// The sum of a loss's values. In a replica it stands for the whole batch's, as values without rows do already.
Tensor total_of(const Tensor& values, const Tensor& y_pred);

}  // namespace lamina::detail
