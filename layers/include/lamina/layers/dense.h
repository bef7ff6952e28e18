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

struct EinsumDenseOptions {
  /// `output_shape` leaves out the batch axis and elided ones; `unknown` in it stands for the input's length.
  /// `bias_axes` are letters of the result. Without them there is no bias.
  LAMINA_LAYER_OPTIONS((std::string, equation, {}, required), (std::vector<Dim>, output_shape, {}, positive),
                       (ActivationFunction, activation, "linear"), (std::optional<std::string>, bias_axes, {}),
                       (Initializer, kernel_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, kernel_regularizer, {}), (Regularizer, bias_regularizer, {}),
                       (Constraint, kernel_constraint, {}), (Constraint, bias_constraint, {}),
                       (Regularizer, activity_regularizer, {}))
  static Config unsupported();
};

/// activation(einsum(equation, x, kernel) + bias)
struct EinsumDense : Layer {
  explicit EinsumDense(EinsumDenseOptions options);
};

}  // namespace lamina
