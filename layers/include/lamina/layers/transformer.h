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

}  // namespace lamina
