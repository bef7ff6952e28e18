#pragma once

#include <lamina/layers/given_values.h>
#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

struct RenormClipping {
  LAMINA_OPTIONS((std::optional<double>, rmin, {}), (std::optional<double>, rmax, {}),
                 (std::optional<double>, dmax, {}, non_negative))
};

struct BatchNormalizationOptions {
  /// With `synchronized`, the statistics of a data-parallel step are those of the whole batch, not of a rank's share.
  LAMINA_LAYER_OPTIONS((int, axis, -1), (double, momentum, 0.99, between(0, 1)), (double, epsilon, 1e-3, non_negative),
                       (bool, center, true), (bool, scale, true), (Initializer, beta_initializer, "zeros"),
                       (Initializer, gamma_initializer, "ones"), (Initializer, moving_mean_initializer, "zeros"),
                       (Initializer, moving_variance_initializer, "ones"), (Regularizer, beta_regularizer, {}),
                       (Regularizer, gamma_regularizer, {}), (Constraint, beta_constraint, {}),
                       (Constraint, gamma_constraint, {}), (bool, renorm, false),
                       (std::optional<RenormClipping>, renorm_clipping, {}),
                       (double, renorm_momentum, 0.99, between(0, 1)), (bool, synchronized, false))
};
/// Normalizes by the batch's statistics in training, and by their moving averages otherwise or while it is frozen.
/// Masked steps are left out of the statistics.
struct BatchNormalization : Layer {
  explicit BatchNormalization(BatchNormalizationOptions options = {});
};

struct LayerNormalizationOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1), (double, epsilon, 1e-3, non_negative), (bool, center, true),
                       (bool, scale, true), (Initializer, beta_initializer, "zeros"),
                       (Initializer, gamma_initializer, "ones"), (Regularizer, beta_regularizer, {}),
                       (Regularizer, gamma_regularizer, {}), (Constraint, beta_constraint, {}),
                       (Constraint, gamma_constraint, {}), (bool, rms_scaling, false))
};
/// Normalizes each sample by its own mean and variance along `axis`.
struct LayerNormalization : Layer {
  explicit LayerNormalization(LayerNormalizationOptions options = {});
};

struct GroupNormalizationOptions {
  /// `groups` is -1 for a group for each channel.
  LAMINA_LAYER_OPTIONS((int, groups, 32), (int, axis, -1), (double, epsilon, 1e-3, non_negative), (bool, center, true),
                       (bool, scale, true), (Initializer, beta_initializer, "zeros"),
                       (Initializer, gamma_initializer, "ones"), (Regularizer, beta_regularizer, {}),
                       (Regularizer, gamma_regularizer, {}), (Constraint, beta_constraint, {}),
                       (Constraint, gamma_constraint, {}))
};
/// Normalizes each group of a sample's channels over all its positions.
struct GroupNormalization : Layer {
  explicit GroupNormalization(GroupNormalizationOptions options = {});
};

struct RMSNormalizationOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1), (double, epsilon, 1e-6, non_negative))
};
struct RMSNormalization : Layer {
  explicit RMSNormalization(RMSNormalizationOptions options = {});
};

struct UnitNormalizationOptions {
  LAMINA_LAYER_OPTIONS((IntList, axis, -1))
};
/// Scales to a Euclidean norm of 1 along `axis`.
struct UnitNormalization : Layer {
  explicit UnitNormalization(UnitNormalizationOptions options = {});
};

struct NormalizationOptions {
  /// Each place along `axis` has statistics of its own.
  LAMINA_LAYER_OPTIONS((OptionalIntList, axis, -1), (GivenValues, mean, {}), (GivenValues, variance, {}),
                       (bool, invert, false))
};
/// (x - mean) / sqrt(variance), with statistics that are given, adapted or loaded. Training leaves them alone.
struct Normalization : Layer {
  explicit Normalization(NormalizationOptions options = {});
  /// Takes the statistics from `data`, which is laid out like a batch.
  void adapt(const Tensor& data) const;
};

struct SpectralNormalizationOptions {
  LAMINA_LAYER_OPTIONS((Layer, layer, {}, required), (int, power_iterations, 1, positive))
};
/// Before each training call of `layer`, divides its kernel or embeddings by their largest singular value.
struct SpectralNormalization : Layer {
  explicit SpectralNormalization(SpectralNormalizationOptions options);
};

}  // namespace lamina
