#pragma once

// Each of these is a nested Functional model of Keras's own layers, made at its first call. So Keras opens its files.

#include <lamina/layers/activations.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct PositionEmbeddingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, sequence_length, {}, required, positive, "The most steps that a sequence may have."),
      (Initializer, initializer, "glorot_uniform", "Makes the first values of the positions' vectors."))
};
/// Adds a learned vector for each position to inputs of shape (batch, steps, features). It keeps their mask.
struct PositionEmbedding : Layer {
  explicit PositionEmbedding(const PositionEmbeddingOptions& options);
};

struct TransformerEncoderOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, intermediate_dim, {}, required, positive, "The width of the feed-forward part's hidden layer."),
      (int, num_heads, {}, required, positive, "The number of attention heads, which must divide the features."),
      (double, dropout, 0, fraction, "The share of each part's results that are zeroed in training."),
      (std::optional<double>, attention_dropout, {}, fraction,
       "The share of attention weights that are zeroed in training; null takes dropout."),
      (ActivationFunction, activation, "relu", "The function after the feed-forward part's hidden layer."),
      (double, layer_norm_epsilon, 1e-5, positive, "Is added to the variance in both normalizations."),
      (bool, normalize_first, false, "Normalizes each part's input, in the place of its sum with the residual."))
};
/// Self-attention and then a feed-forward part, each with a residual connection and a LayerNormalization. It takes and
/// gives (batch, steps, features), attends to no masked step, and keeps the mask.
struct TransformerEncoder : Layer {
  explicit TransformerEncoder(const TransformerEncoderOptions& options);
};

struct RotaryEmbeddingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (double, max_wavelength, 10000, positive, "The base whose powers are the wavelengths of the features' pairs."),
      (double, scaling_factor, 1, positive, "Divides the positions, to stretch a model over longer sequences."))
};
/// Turns each pair of features, one from each half of the last axis, by an angle that grows with the step (RoPE). It
/// takes queries or keys of shape (batch, steps, features) or (batch, steps, heads, features), and keeps the mask.
struct RotaryEmbedding : Layer {
  explicit RotaryEmbedding(const RotaryEmbeddingOptions& options = {});
};

struct TransformerDecoderOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, intermediate_dim, {}, required, positive, "The width of the feed-forward part's hidden layer."),
      (int, num_heads, {}, required, positive, "The number of attention heads."),
      (std::optional<int>, num_key_value_heads, {}, positive,
       "The number of heads of keys and values, which groups of query heads share; null is num_heads."),
      (std::optional<int>, head_dim, {}, positive, "The width of a head; null shares the features among the heads."),
      (double, dropout, 0, fraction, "The share of each part's results that are zeroed in training."),
      (std::optional<double>, attention_dropout, {}, fraction,
       "The share of attention weights that are zeroed in training; null takes dropout. Rotary attention has none."),
      (ActivationFunction, activation, "relu", "The function after the feed-forward part's hidden layer."),
      (bool, gated, false, "Multiplies the activation by a second hidden layer, which with silu is SwiGLU."),
      (bool, use_bias, true, "Adds a learned bias after each product."),
      (std::string, normalization, "layer", one_of("layer", "rms"),
       "Chooses between LayerNormalization and RMSNormalization."),
      (double, layer_norm_epsilon, 1e-5, positive, "Is added to the variance or mean square in both normalizations."),
      (bool, normalize_first, false, "Normalizes each part's input, in the place of its sum with the residual."),
      (bool, rotary, false, "Gives queries and keys their positions, as RotaryEmbedding does."),
      (double, rotary_max_wavelength, 10000, positive, "The max_wavelength of the rotary positions."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the first values of all its kernels."))
};
/// A block of a language model: causal self-attention and then a feed-forward part, each with a residual connection
/// and a normalization. It takes and gives (batch, steps, features), attends to no masked step, and keeps the mask.
struct TransformerDecoder : Layer {
  explicit TransformerDecoder(const TransformerDecoderOptions& options);
};

}  // namespace lamina
