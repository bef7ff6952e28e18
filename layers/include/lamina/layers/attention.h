#pragma once

// The attention layers are called on (query, value) or (query, value, key), and read the masks of those. The key
// defaults to the value. They take `use_causal_mask`, and `return_attention_scores`, which gives a second output.

#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

struct MultiHeadAttentionOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, num_heads, {}, required, positive, "The number of attention heads."),
      (int, key_dim, {}, required, positive, "The size of each head's queries and keys."),
      (std::optional<int>, value_dim, {}, positive, "The size of each head's values; null takes key_dim."),
      (double, dropout, 0, fraction, "The share of attention weights that are zeroed in training."),
      (bool, use_bias, true, "Adds a learned bias to each projection."),
      (OptionalIntList, output_shape, {}, positive, "The output's last axes; null keeps the query's size."),
      (OptionalIntList, attention_axes, {}, "The axes to attend over; null is all but the first and the last."),
      (std::optional<int>, sliding_window, {}, positive, "A query sees only keys fewer than this many steps away."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the first values of the projections' kernels."),
      (Initializer, bias_initializer, "zeros", "Makes the first values of the projections' biases."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the projections' kernels to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the projections' biases to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on each projection's output to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the projections' kernels after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the projections' biases after each optimizer step."),
      (bool, use_gate, false, "Multiplies the heads' outputs by a learned sigmoid gate of the query."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."),
      (bool, erases_input_masks, false,
       "Hides its inputs' masks from the model's later calls, as Keras 3 does; set in models that Keras 3 saved."))
  static Config unsupported();
};
/// Scaled dot-product attention with several heads, as in a transformer. It takes a query of (batch, queries, features)
/// and a value of (batch, keys, features), and by default gives the query's shape. Its call also takes an
/// `attention_mask` of (batch, queries, keys), which may lack the batch axis or have one of heads after it.
struct MultiHeadAttention : Layer {
  explicit MultiHeadAttention(MultiHeadAttentionOptions options);
};

struct GroupQueryAttentionOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, head_dim, {}, required, positive, "The size of each head's queries, keys and values."),
      (int, num_query_heads, {}, required, positive, "The number of query heads, a multiple of num_key_value_heads."),
      (int, num_key_value_heads, {}, required, positive, "The number of key and value heads, which queries share."),
      (double, dropout, 0, fraction, "The share of attention weights that are zeroed in training."),
      (bool, use_bias, true, "Adds a learned bias to each projection."),
      (std::optional<int>, sliding_window, {}, positive, "A query sees only keys fewer than this many steps away."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the first values of the projections' kernels."),
      (Initializer, bias_initializer, "zeros", "Makes the first values of the projections' biases."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the projections' kernels to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the projections' biases to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on each projection's output to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the projections' kernels after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the projections' biases after each optimizer step."),
      (bool, use_gate, false, "Multiplies the heads' outputs by a learned sigmoid gate of the query."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
  static Config unsupported();
};
/// A MultiHeadAttention in which several heads of the query share one of the key and the value. It gives the query's
/// shape.
struct GroupQueryAttention : Layer {
  explicit GroupQueryAttention(GroupQueryAttentionOptions options);
};

struct AttentionOptions {
  LAMINA_LAYER_OPTIONS(  //
      (bool, use_scale, false, "Learns a factor for the dot product, or for the sum in concat's tanh."),
      (std::string, score_mode, "dot", one_of("dot", "concat"),
       "Scores a query and a key by their dot product, or by the tanh of their sum."),
      (double, dropout, 0, fraction, "The share of attention weights that are zeroed in training."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// Luong's attention, which scores a key by its dot product with the query. It takes a query of (batch, queries,
/// features) and a value of (batch, keys, features), and gives (batch, queries, features).
struct Attention : Layer {
  explicit Attention(AttentionOptions options = {});
};

struct AdditiveAttentionOptions {
  LAMINA_LAYER_OPTIONS(  //
      (bool, use_scale, true, "Learns a weight for each feature's part in the scores."),
      (double, dropout, 0, fraction, "The share of attention weights that are zeroed in training."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// Bahdanau's attention, which scores a key by the sum of tanh(query + key). Its shapes are those of Attention.
struct AdditiveAttention : Layer {
  explicit AdditiveAttention(AdditiveAttentionOptions options = {});
};

}  // namespace lamina
