#pragma once

#include <lamina/layers/activations.h>

namespace lamina {

struct DenseOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), (ActivationFunction, activation, "linear"),
                       (bool, use_bias, true), (Initializer, kernel_initializer, "glorot_uniform"),
                       (Initializer, bias_initializer, "zeros"), (Regularizer, kernel_regularizer, {}),
                       (Regularizer, bias_regularizer, {}), (Regularizer, activity_regularizer, {}),
                       (Constraint, kernel_constraint, {}), (Constraint, bias_constraint, {}))
  static Config unsupported();
};

/// activation(x @ kernel + bias) over the last axis.
struct Dense : Layer {
  explicit Dense(DenseOptions options);
};

}  // namespace lamina
