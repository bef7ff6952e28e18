#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct BatchNormalizationOptions {
  LAMINA_LAYER_OPTIONS((int, axis, -1), (double, momentum, 0.99, between(0, 1)), (double, epsilon, 1e-3, non_negative),
                       (bool, center, true), (bool, scale, true), (Initializer, beta_initializer, "zeros"),
                       (Initializer, gamma_initializer, "ones"), (Initializer, moving_mean_initializer, "zeros"),
                       (Initializer, moving_variance_initializer, "ones"))
  static Config unsupported();
};

/// Normalizes by the batch's statistics in training, and by their moving averages otherwise or while it is frozen.
struct BatchNormalization : Layer {
  explicit BatchNormalization(BatchNormalizationOptions options = {});
};

}  // namespace lamina
