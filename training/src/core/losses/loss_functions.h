#pragma once

// The values of the built-in losses, before weights and reduction.

#include <lamina/training/losses.h>

namespace lamina::detail {

/// Keras's backend epsilon.
constexpr double epsilon = 1e-7;

/// The numbers as a vector of this type.
Tensor vector_of(const std::vector<double>& numbers, DType dtype = DType::float32);

// These take targets and predictions of one shape.
Tensor squared_error(const Tensor& targets, const Tensor& y);
Tensor absolute_error(const Tensor& targets, const Tensor& y);
Tensor percentage_error(const Tensor& targets, const Tensor& y);
Tensor squared_log_error(const Tensor& targets, const Tensor& y);
Tensor log_cosh(const Tensor& targets, const Tensor& y);
Tensor poisson(const Tensor& targets, const Tensor& y);
Tensor kl_divergence(const Tensor& targets, const Tensor& y);
Tensor hinge(const Tensor& targets, const Tensor& y);
Tensor squared_hinge(const Tensor& targets, const Tensor& y);
Tensor categorical_hinge(const Tensor& targets, const Tensor& y);

// These line them up.
Tensor huber(const Tensor& y_true, const Tensor& y_pred, const HuberOptions& options);
Tensor negative_cosine(const Tensor& y_true, const Tensor& y_pred, const CosineOptions& options);
Tensor dice(const Tensor& y_true, const Tensor& y_pred, const DiceOptions& options);
Tensor tversky(const Tensor& y_true, const Tensor& y_pred, const TverskyOptions& options);
Tensor binary_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options);
Tensor binary_focal(const Tensor& y_true, const Tensor& y_pred, const BinaryFocalOptions& options);
Tensor categorical_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options);
Tensor categorical_focal(const Tensor& y_true, const Tensor& y_pred, const CategoricalFocalOptions& options);
Tensor sparse_crossentropy(const Tensor& y_true, const Tensor& y_pred, const SparseCrossentropyOptions& options);
Tensor generalized_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                                const GeneralizedCrossEntropyOptions& options);
Tensor circle(const Tensor& y_true, const Tensor& y_pred, const CircleOptions& options);
Tensor ctc(const Tensor& y_true, const Tensor& y_pred, const LossOptions& options);

}  // namespace lamina::detail
