#pragma once

// All are called on (query, value) or (query, value, key), and read the masks of those. The key defaults to the value.
// They take `use_causal_mask`, and `return_attention_scores`, which gives a second output.

#include <lamina/layers/layer.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

struct MultiHeadAttentionOptions {
  /// With `erases_input_masks`, a model's later calls find no masks on this layer's inputs. Keras 3's does that, so it
  /// is set in models that Keras 3 saved.
  LAMINA_LAYER_OPTIONS((int, num_heads, {}, required, positive), (int, key_dim, {}, required, positive),
                       (std::optional<int>, value_dim, {}, positive), (double, dropout, 0, fraction),
                       (bool, use_bias, true), (OptionalIntList, output_shape, {}, positive),
                       (OptionalIntList, attention_axes, {}), (std::optional<int>, sliding_window, {}, positive),
                       (Initializer, kernel_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, kernel_regularizer, {}), (Regularizer, bias_regularizer, {}),
                       (Regularizer, activity_regularizer, {}), (Constraint, kernel_constraint, {}),
                       (Constraint, bias_constraint, {}), (bool, use_gate, false), (std::optional<int64_t>, seed, {}),
                       (bool, erases_input_masks, false))
  static Config unsupported();
};
/// Also takes an `attention_mask` of (batch, queries, keys), which may lack the batch axis or have one of heads after
/// it.
struct MultiHeadAttention : Layer {
  explicit MultiHeadAttention(MultiHeadAttentionOptions options);
};

struct GroupQueryAttentionOptions {
  LAMINA_LAYER_OPTIONS((int, head_dim, {}, required, positive), (int, num_query_heads, {}, required, positive),
                       (int, num_key_value_heads, {}, required, positive), (double, dropout, 0, fraction),
                       (bool, use_bias, true), (std::optional<int>, sliding_window, {}, positive),
                       (Initializer, kernel_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, kernel_regularizer, {}), (Regularizer, bias_regularizer, {}),
                       (Regularizer, activity_regularizer, {}), (Constraint, kernel_constraint, {}),
                       (Constraint, bias_constraint, {}), (bool, use_gate, false), (std::optional<int64_t>, seed, {}))
  static Config unsupported();
};
/// MultiHeadAttention in which several heads of the query share one of the key and the value.
struct GroupQueryAttention : Layer {
  explicit GroupQueryAttention(GroupQueryAttentionOptions options);
};

struct AttentionOptions {
  LAMINA_LAYER_OPTIONS((bool, use_scale, false), (std::string, score_mode, "dot", one_of("dot", "concat")),
                       (double, dropout, 0, fraction), (std::optional<int64_t>, seed, {}))
};
/// Luong's attention.
struct Attention : Layer {
  explicit Attention(AttentionOptions options = {});
};

struct AdditiveAttentionOptions {
  LAMINA_LAYER_OPTIONS((bool, use_scale, true), (double, dropout, 0, fraction), (std::optional<int64_t>, seed, {}))
};
/// Bahdanau's attention.
struct AdditiveAttention : Layer {
  explicit AdditiveAttention(AdditiveAttentionOptions options = {});
};

}  // namespace lamina
