#pragma once

#include <lamina/layers/given_values.h>
#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

struct RenormClipping {
  LAMINA_OPTIONS(  //
      (std::optional<double>, rmin, {}, "The lower limit of r, which corrects the scale; null sets none."),
      (std::optional<double>, rmax, {}, "The upper limit of r, which corrects the scale; null sets none."),
      (std::optional<double>, dmax, {}, non_negative,
       "The largest size of d, which corrects the mean; null sets none."))
};

struct BatchNormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, axis, -1, "The axis of the channels, each of which has its own statistics."),
      (double, momentum, 0.99, between(0, 1), "The share of the moving mean and variance that each step keeps."),
      (double, epsilon, 1e-3, non_negative, "Added to the variance to avoid dividing by zero."),
      (bool, center, true, "Adds a learned offset, beta, to the normalized values."),
      (bool, scale, true, "Multiplies the normalized values by a learned factor, gamma."),
      (Initializer, beta_initializer, "zeros", "Makes the offset's first values."),
      (Initializer, gamma_initializer, "ones", "Makes the factor's first values."),
      (Initializer, moving_mean_initializer, "zeros", "Makes the moving mean's first values."),
      (Initializer, moving_variance_initializer, "ones", "Makes the moving variance's first values."),
      (Regularizer, beta_regularizer, {}, "Adds a penalty on the offset to the loss."),
      (Regularizer, gamma_regularizer, {}, "Adds a penalty on the factor to the loss."),
      (Constraint, beta_constraint, {}, "Restricts the offset after each optimizer step."),
      (Constraint, gamma_constraint, {}, "Restricts the factor after each optimizer step."),
      (bool, renorm, false, "Corrects each batch's statistics toward their averages (batch renormalization)."),
      (std::optional<RenormClipping>, renorm_clipping, {}, "Limits the corrections that renorm makes."),
      (double, renorm_momentum, 0.99, between(0, 1), "The share of renorm's own averages that each step keeps."),
      (bool, synchronized, false,
       "In data-parallel training, takes the statistics of the whole batch, not of a rank's share."))
};
/// Normalizes by the batch's statistics in training, and by their moving averages otherwise or while it is frozen.
/// Masked steps are left out of the statistics. It keeps the shape.
struct BatchNormalization : Layer {
  explicit BatchNormalization(BatchNormalizationOptions options = {});
};

struct LayerNormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, axis, -1, "The axes over which the mean and variance are taken."),
      (double, epsilon, 1e-3, non_negative, "Added to the variance to avoid dividing by zero."),
      (bool, center, true, "Adds a learned offset, beta, to the normalized values."),
      (bool, scale, true, "Multiplies the normalized values by a learned factor, gamma."),
      (Initializer, beta_initializer, "zeros", "Makes the offset's first values."),
      (Initializer, gamma_initializer, "ones", "Makes the factor's first values."),
      (Regularizer, beta_regularizer, {}, "Adds a penalty on the offset to the loss."),
      (Regularizer, gamma_regularizer, {}, "Adds a penalty on the factor to the loss."),
      (Constraint, beta_constraint, {}, "Restricts the offset after each optimizer step."),
      (Constraint, gamma_constraint, {}, "Restricts the factor after each optimizer step."),
      (bool, rms_scaling, false, "Only divides by the standard deviation and applies gamma, with no centering."))
};
/// Normalizes each sample by its own mean and variance along `axis`. It keeps the shape.
struct LayerNormalization : Layer {
  explicit LayerNormalization(LayerNormalizationOptions options = {});
};

struct GroupNormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, groups, 32, "The number of groups that the channels form; -1 gives each channel its own."),
      (int, axis, -1, "The axis of the channels."),
      (double, epsilon, 1e-3, non_negative, "Added to the variance to avoid dividing by zero."),
      (bool, center, true, "Adds a learned offset, beta, to the normalized values."),
      (bool, scale, true, "Multiplies the normalized values by a learned factor, gamma."),
      (Initializer, beta_initializer, "zeros", "Makes the offset's first values."),
      (Initializer, gamma_initializer, "ones", "Makes the factor's first values."),
      (Regularizer, beta_regularizer, {}, "Adds a penalty on the offset to the loss."),
      (Regularizer, gamma_regularizer, {}, "Adds a penalty on the factor to the loss."),
      (Constraint, beta_constraint, {}, "Restricts the offset after each optimizer step."),
      (Constraint, gamma_constraint, {}, "Restricts the factor after each optimizer step."))
};
/// Normalizes each group of a sample's channels over all its positions. It keeps the shape.
struct GroupNormalization : Layer {
  explicit GroupNormalization(GroupNormalizationOptions options = {});
};

struct RMSNormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, axis, -1, "The axes over which the root mean square is taken."),
      (double, epsilon, 1e-6, non_negative, "Added to the mean square to avoid dividing by zero."))
};
/// Divides each sample by its root mean square along `axis`, and applies a learned scale. It keeps the shape.
struct RMSNormalization : Layer {
  explicit RMSNormalization(RMSNormalizationOptions options = {});
};

struct UnitNormalizationOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1, "The axes over which the norm is taken."))
};
/// Scales to a Euclidean norm of 1 along `axis`. It keeps the shape.
struct UnitNormalization : Layer {
  explicit UnitNormalization(UnitNormalizationOptions options = {});
};

struct NormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (OptionalIntList, axis, -1, "Each place along these axes has its own statistics; null gives one for all."),
      (GivenValues, mean, {}, "The mean to subtract; without it the layer adapts to the data."),
      (GivenValues, variance, {}, "The variance to normalize by, given together with mean."),
      (bool, invert, false, "Undoes the normalization: x * sqrt(variance) + mean."))
};
/// Computes (x - mean) / sqrt(variance), with statistics that are given, adapted or loaded. Training leaves them alone.
/// It keeps the shape.
struct Normalization : Layer {
  explicit Normalization(NormalizationOptions options = {});
  /// Takes the statistics from `data`, which is laid out like a batch.
  void adapt(const Tensor& data) const;
};

struct SpectralNormalizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Layer, layer, {}, required, "The layer whose kernel or embeddings are normalized."),
      (int, power_iterations, 1, positive, "The rounds that estimate the largest singular value at each call."))
};
/// Before each training call of `layer`, divides its kernel or embeddings by their largest singular value. Its shapes
/// are those of `layer`.
struct SpectralNormalization : Layer {
  explicit SpectralNormalization(SpectralNormalizationOptions options);
};

}  // namespace lamina
