#pragma once

#include <lamina/layers/activations.h>

namespace lamina {

struct DenseOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the output's last axis."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (bool, use_bias, true, "Adds a learned bias before the activation."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."),
      (std::optional<int>, lora_rank, {}, positive,
       "Freezes the kernel, and trains a LoRA adapter of this rank instead."),
      (std::optional<double>, lora_alpha, {}, positive,
       "Scales the adapter by lora_alpha / lora_rank; null is the rank."))
  static Config unsupported();
};

/// A fully connected layer: activation(x @ kernel + bias). It takes (batch, …, features), and gives (batch, …,
/// `units`).
struct Dense : Layer {
  explicit Dense(DenseOptions options);
};

struct EinsumDenseOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::string, equation, {}, required, "The einsum of the input and the kernel, such as ab,bc->ac."),
      (std::vector<Dim>, output_shape, {}, positive,
       "The output's shape without the batch axis and elided axes; null (C++: unknown) keeps the input's length."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (std::optional<std::string>, bias_axes, {}, "The result's letters that the bias spans; null gives no bias."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (std::optional<int>, lora_rank, {}, positive,
       "Freezes the kernel, and trains a LoRA adapter of this rank instead."),
      (std::optional<double>, lora_alpha, {}, positive,
       "Scales the adapter by lora_alpha / lora_rank; null is the rank."))
  static Config unsupported();
};

/// Computes activation(einsum(equation, x, kernel) + bias). It gives the batch axis, followed by `output_shape`.
struct EinsumDense : Layer {
  explicit EinsumDense(EinsumDenseOptions options);
};

}  // namespace lamina
