#pragma once

#include "encoder_block.h"
#include "rotary.h"

namespace lamina::detail {

/// What the attention of a published model does beyond the options of a TransformerDecoder.
struct AttentionVariant {
  /// The factor of the scores. Default: 1 / sqrt(head_dim).
  std::optional<double> scale = {};
  /// Of the query, key and value, and of the output. Default: `use_bias`.
  std::optional<bool> has_input_biases = {}, has_output_bias = {};
  /// Each head of the query and the key is normalized, by the layers "query_norm" and "key_norm".
  bool normalizes_heads = false;
  /// The block shares its model with others, so its attention's layers get one of their own, which reads no mask.
  bool is_nested = false;
};

/// The layers of one causal block, whose names begin with that in the options. TransformerDecoder calls them in a model
/// of their own, and a pretrained model among its others.
struct DecoderBlock {
  DecoderBlock(const TransformerDecoderOptions& options, const Spec& input, const AttentionVariant& variant = {});

  /// Its result is named NAME_output. A block that is `rotary` needs the tables, for tensors of four axes.
  Tensor operator()(const Tensor& x, const RotaryTables& tables = {}) const;

  int64_t head_dim;
  /// It holds the products "query", "key", "value" and "attention_output". It is one of Keras's attention layers where
  /// that will do. Else the products surround Keras's attention op, which has no dropout, and this is their model if
  /// they are nested.
  Layer attention;
  /// `gate` is there in a gated block, and then has the activation.
  Layer gate, up, gated_product, down;
  /// Follows the layer with the activation, for a function that no Dense has. It may be empty.
  BlockStep activation;
  BlockResidual around_attention, around_feed_forward;

 private:
  TransformerDecoderOptions options_;
  AttentionVariant variant_;
};

/// A LayerNormalization or an RMSNormalization, as the options say.
Layer decoder_norm(const TransformerDecoderOptions& options, const std::string& name);

}  // namespace lamina::detail
