#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct EmbeddingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, input_dim, {}, required, positive, "The number of ids, which run from 0 to one less than this."),
      (int, output_dim, {}, required, positive, "The length of each id's vector."),
      (Initializer, embeddings_initializer, "uniform", "Makes the vectors' first values."),
      (Regularizer, embeddings_regularizer, {}, "Adds a penalty on the vectors to the loss."),
      (Constraint, embeddings_constraint, {}, "Restricts the vectors after each optimizer step."),
      (bool, mask_zero, false, "Treats the id 0 as padding, and masks its steps for later layers."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (std::optional<int>, lora_rank, {}, positive,
       "Freezes the vectors, and trains a LoRA adapter of this rank instead."),
      (std::optional<double>, lora_alpha, {}, positive,
       "Scales the adapter by lora_alpha / lora_rank; null is the rank."))
  static Config unsupported();
};
/// Looks up a learned vector for each id. It takes integers of (batch, …), and gives (batch, …, `output_dim`).
struct Embedding : Layer {
  explicit Embedding(EmbeddingOptions options);
};

struct ReversibleEmbeddingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, input_dim, {}, required, positive, "The number of ids, which run from 0 to one less than this."),
      (int, output_dim, {}, required, positive, "The length of each id's vector."),
      (bool, tie_weights, true, "Uses the ids' vectors in reverse too; false gives that direction its own weights."),
      (Initializer, embeddings_initializer, "uniform", "Makes the vectors' first values."),
      (Regularizer, embeddings_regularizer, {}, "Adds a penalty on the vectors to the loss."),
      (Constraint, embeddings_constraint, {}, "Restricts the vectors after each optimizer step."),
      (bool, mask_zero, false, "Treats the id 0 as padding, and masks its steps for later layers."),
      (std::optional<double>, logit_soft_cap, {}, positive,
       "Squeezes the logits with tanh, so that they stay within this distance of 0."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (std::optional<int>, lora_rank, {}, positive,
       "Freezes the vectors, and trains a LoRA adapter of this rank instead."),
      (std::optional<double>, lora_alpha, {}, positive,
       "Scales the adapter by lora_alpha / lora_rank; null is the rank."))
  static Config unsupported();
};
/// An Embedding that is also a language model's last layer. A call with the keyword `reverse` takes
/// (batch, …, `output_dim`), and gives a logit for each id.
struct ReversibleEmbedding : Layer {
  explicit ReversibleEmbedding(ReversibleEmbeddingOptions options);
};

struct MaskingOptions {
  LAMINA_LAYER_OPTIONS((double, mask_value, 0, "A step is masked if all its features equal this value."))
};
/// Masks and zeroes each step whose features all equal `mask_value`. It takes (batch, steps, features), and keeps the
/// shape.
struct Masking : Layer {
  explicit Masking(MaskingOptions options = {});
};

struct IdentityOptions {
  LAMINA_OPTIONS(  //
      (bool, trainable, true, "Lets training change the layer's weights; false freezes them."),
      (DTypePolicy, dtype, {}, "The type that the layer computes in; null takes the model's default."),
      (std::string, name, {}, "The layer's name in its model; without one it is named after its class."),
      (bool, adds_to_loss, false, "Adds the sum of its inputs to the model's loss, as Keras 2's AddLoss does."))
};
/// Passes its input on unchanged, in any shape.
struct Identity : Layer {
  explicit Identity(IdentityOptions options = {});
};

struct ActivityRegularizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (double, l1, 0, non_negative, "The penalty's factor on the sum of absolute values."),
      (double, l2, 0, non_negative, "The penalty's factor on the sum of squares."))
};
/// Adds a penalty on its input to the loss, and passes the input on. It keeps the shape.
struct ActivityRegularization : Layer {
  explicit ActivityRegularization(ActivityRegularizationOptions options = {});
};

}  // namespace lamina
