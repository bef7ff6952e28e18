#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct EmbeddingOptions {
  LAMINA_LAYER_OPTIONS((int, input_dim, {}, required, positive), (int, output_dim, {}, required, positive),
                       (Initializer, embeddings_initializer, "uniform"), (Regularizer, embeddings_regularizer, {}),
                       (Constraint, embeddings_constraint, {}), (bool, mask_zero, false),
                       (Regularizer, activity_regularizer, {}))
  static Config unsupported();
};
/// A vector for each id from 0 to `input_dim` - 1. With `mask_zero`, the id 0 is padding.
struct Embedding : Layer {
  explicit Embedding(EmbeddingOptions options);
};

struct MaskingOptions {
  LAMINA_LAYER_OPTIONS((double, mask_value, 0))
};
/// Masks and zeroes each step whose features all equal `mask_value`.
struct Masking : Layer {
  explicit Masking(MaskingOptions options = {});
};

struct IdentityOptions {
  /// With `adds_to_loss`, the sum of its inputs is added to the model's loss, as by Keras 2's AddLoss.
  LAMINA_OPTIONS((bool, trainable, true), (DTypePolicy, dtype, {}), (std::string, name, {}),
                 (bool, adds_to_loss, false))
};
struct Identity : Layer {
  explicit Identity(IdentityOptions options = {});
};

struct ActivityRegularizationOptions {
  LAMINA_LAYER_OPTIONS((double, l1, 0, non_negative), (double, l2, 0, non_negative))
};
/// Passes its input on, and adds a penalty on it to the loss.
struct ActivityRegularization : Layer {
  explicit ActivityRegularization(ActivityRegularizationOptions options = {});
};

}  // namespace lamina
