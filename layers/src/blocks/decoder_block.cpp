#include "blocks/decoder_block.h"

#include <lamina/layers/attention.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/network.h>
#include <lamina/layers/normalization.h>

#include "keras_ops/keras_ops.h"

namespace lamina::detail {
namespace {

Layer keras_attention(const TransformerDecoderOptions& options, int head_dim) {
  const std::string name = options.name + "_attention";
  const double dropout = options.attention_dropout.value_or(options.dropout);
  if (options.num_key_value_heads.value_or(options.num_heads) == options.num_heads) {
    return MultiHeadAttention({.num_heads = options.num_heads,
                               .key_dim = head_dim,
                               .dropout = dropout,
                               .use_bias = options.use_bias,
                               .kernel_initializer = options.kernel_initializer,
                               .name = name});
  }
  return GroupQueryAttention({.head_dim = head_dim,
                              .num_query_heads = options.num_heads,
                              .num_key_value_heads = options.num_key_value_heads.value_or(0),
                              .dropout = dropout,
                              .use_bias = options.use_bias,
                              .kernel_initializer = options.kernel_initializer,
                              .name = name});
}

/// Keras's attention layers have no place between their products and the scores. The mask of `masked`, which may be
/// undefined, hides keys.
Tensor attended_by_ops(const TransformerDecoderOptions& options, const AttentionVariant& variant, int64_t head_dim,
                       const Tensor& x, const RotaryTables& tables, const Tensor& masked) {
  const auto product = [&](const char* name, const char* equation, std::vector<Dim> shape, const char* bias_axes) {
    EinsumDenseOptions dense = {.equation = equation,
                                .output_shape = std::move(shape),
                                .kernel_initializer = options.kernel_initializer,
                                .name = name};
    if (bias_axes != nullptr) dense.bias_axes = bias_axes;
    return EinsumDense(std::move(dense));
  };
  const auto heads = [&](const char* name, int count) {
    const bool has_bias = variant.has_input_biases.value_or(options.use_bias);
    return product(name, "abc,cde->abde", {unknown, count, head_dim}, has_bias ? "de" : nullptr)(x);
  };
  const auto with_positions = [&](const char* name, int count) {
    Tensor y = heads(name, count);
    if (variant.normalizes_heads) y = decoder_norm(options, format_text("{}_norm", name))(y);
    return options.rotary ? rotated(y, tables, format_text("{}_rotated", name)) : y;
  };
  const int key_heads = options.num_key_value_heads.value_or(options.num_heads);
  Tensors operands = {with_positions("query", options.num_heads), with_positions("key", key_heads),
                      heads("value", key_heads)};
  if (masked.defined()) operands.push_back(masked);
  const Tensor attended =
      keras_op("DotProductAttention", "heads", operands, {{"is_causal", true}, {"scale", write_value(variant.scale)}});
  const bool has_bias = variant.has_output_bias.value_or(options.use_bias);
  return product("attention_output", "abcd,cde->abe", {unknown, x.shape().back()}, has_bias ? "e" : nullptr)(attended);
}

/// A model of the sequence and, if it is rotary, the two tables.
Layer nested_attention(const TransformerDecoderOptions& options, const AttentionVariant& variant, int64_t head_dim,
                       const Spec& input) {
  Tensors inputs = {Input({.shape = {unknown, input.shape.back()}, .dtype = input.dtype, .name = "sequence"})};
  RotaryTables tables;
  if (options.rotary) {
    const auto table = [&](const char* name) {
      return inputs.emplace_back(Input({.shape = {unknown, 1, head_dim}, .dtype = input.dtype, .name = name}));
    };
    tables = {table("cos"), table("sin")};
  }
  return Network(inputs, attended_by_ops(options, variant, head_dim, inputs[0], tables, {}),
                 {.name = options.name + "_attention"});
}

/// As in Keras, RMSNormalization drops the mask. Zeros that have it are added to the result.
Layer rms_norm_with_mask(const TransformerDecoderOptions& options, const Spec& input, const std::string& name) {
  const Tensor x = Input({.shape = {unknown, input.shape.back()}, .dtype = input.dtype, .name = "sequence"});
  const Tensor zeros = Subtract({.name = "zeros"})({x, x});
  return Network(x, Add({.keras2_masks = true, .name = "masked"})({decoder_norm(options, "norm")(x), zeros}),
                 {.name = name});
}

}  // namespace

Layer decoder_norm(const TransformerDecoderOptions& options, const std::string& name) {
  if (options.normalization == "rms") return RMSNormalization({.epsilon = options.layer_norm_epsilon, .name = name});
  return LayerNormalization({.epsilon = options.layer_norm_epsilon, .name = name});
}

DecoderBlock::DecoderBlock(const TransformerDecoderOptions& options, const Spec& input, const AttentionVariant& variant)
    : options_(options), variant_(variant) {
  const int64_t width = input.shape.back();
  require(options.head_dim || width % options.num_heads == 0, "its {} features cannot be shared evenly among {} heads.",
          width, options.num_heads);
  require(options.num_heads % options.num_key_value_heads.value_or(1) == 0,
          "its {} heads cannot be shared evenly among {} heads of keys and values.", options.num_heads,
          options.num_key_value_heads.value_or(1));
  head_dim = options.head_dim ? *options.head_dim : width / options.num_heads;
  const bool needs_ops = options.rotary || variant.scale || variant.has_input_biases || variant.has_output_bias ||
                         variant.normalizes_heads;
  require(!needs_ops || options.attention_dropout.value_or(0) == 0,
          "rotary attention has no 'attention_dropout', got {}.", options.attention_dropout.value_or(0));
  if (!needs_ops) attention = keras_attention(options, static_cast<int>(head_dim));
  if (needs_ops && variant.is_nested) attention = nested_attention(options, variant, head_dim, input);

  const std::string& name = options.name;
  const auto dense = [&](const char* suffix, int64_t units, const ActivationFunction& function) {
    return Dense({.units = static_cast<int>(units),
                  .activation = function,
                  .use_bias = options.use_bias,
                  .kernel_initializer = options.kernel_initializer,
                  .name = name + suffix});
  };
  if (options.gated) {
    gate = dense("_gate", options.intermediate_dim, options.activation);
    gated_product = make_keras_op("ops.Multiply", Config::map({{"name", name + "_gated"}}));
  }
  up = dense("_up", options.intermediate_dim, options.gated ? ActivationFunction("linear") : options.activation);
  down = dense("_down", width, "linear");
  // Ops and RMSNormalization drop the mask, and by Keras 3's rule a sum has none unless both its terms have one.
  const bool is_rms = options.normalization == "rms", drops_mask = needs_ops || options.gated || is_rms;
  std::tie(around_attention, around_feed_forward) = block_residuals(
      name, options.normalize_first, options.dropout,
      [&](const std::string& sum) { return Add({.keras2_masks = drops_mask, .name = sum}); },
      [&](const std::string& norm) {
        // The mask goes through a norm on its way out of the block, and into one of Keras's attention layers.
        const bool carries_mask = !options.normalize_first || (!needs_ops && norm.ends_with("_attention_norm"));
        return is_rms && carries_mask ? rms_norm_with_mask(options, input, norm) : decoder_norm(options, norm);
      });
}

Tensor DecoderBlock::operator()(const Tensor& x, const RotaryTables& tables) const {
  const Tensor attended = around_attention(x, [&](const Tensor& input) -> Tensor {
    if (attention == Layer()) return attended_by_ops(options_, variant_, head_dim, input, tables, x);
    if (!attention.traits().is_model) return attention({input, input}, {.use_causal_mask = true});
    if (!tables.cos.defined()) return attention(input);
    return attention({input, tables.cos, tables.sin});
  });
  return around_feed_forward(attended, [&](const Tensor& input) {
    const bool is_gated = gate != Layer();
    Tensor hidden = (is_gated ? gate : up)(input);
    if (activation) hidden = activation(hidden);
    if (is_gated) hidden = gated_product({hidden, up(input)});
    return down(hidden);
  });
}

}  // namespace lamina::detail
