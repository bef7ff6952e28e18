#include <lamina/layers/core.h>
#include <lamina/layers/merging.h>

#include <cmath>

#include "pretrained/text_decoder.h"

namespace lamina::detail {
namespace {

/// GPT-2's Conv1D stores its kernel as Keras does, with the inputs first.
void bind_conv1d(Assembly& net, const Layer& dense, const std::string& module) {
  net.bind(dense, 0, module + ".weight");
  net.bind(dense, 1, module + ".bias");
}

/// The query's, key's and value's products lie side by side in `c_attn`.
void bind_fused_attention(Assembly& net, const Layer& attention, const std::string& module, int64_t width) {
  constexpr std::array fused = {"query", "key", "value"};
  for (const size_t index : {0, 1}) {
    const char* weight = index == 0 ? "weight" : "bias";
    const auto shape = [&](int64_t outputs) { return index == 0 ? Shape{width, outputs} : Shape{outputs}; };
    for (int part = 0; part < 3; ++part) {
      net.bind(attention, weight_of_part(attention, fused.at(part), index), format_text("{}c_attn.{}", module, weight),
               {.shape = shape(3 * width), .part = part, .parts = 3});
    }
    net.bind(attention, weight_of_part(attention, "attention_output", index),
             format_text("{}c_proj.{}", module, weight), {shape(width)});
  }
}

/// Nothing for the usual factor.
std::optional<double> gpt2_score_scale(const Assembly& net, int head_dim, int block) {
  const bool by_depth = net.option("scale_attn_weights", true);
  const bool by_block = net.option("scale_attn_by_inverse_layer_idx", false);
  if (by_depth && !by_block) return {};
  return (by_depth ? 1 / std::sqrt(head_dim) : 1) / (by_block ? block + 1 : 1);
}

Encoded gpt2_decoder(Assembly& net) {
  // Transformers also takes the other families' names for these sizes.
  const int width = net.size("hidden_size", net.size("n_embd", 768));
  const int positions = net.size("max_position_embeddings", net.size("n_positions", 1024));
  const int blocks = net.count("num_hidden_layers", net.count("n_layer", 12));
  TransformerDecoderOptions options = {.intermediate_dim = net.size("n_inner", 4 * width, 1 << 26),
                                       .num_heads = net.size("num_attention_heads", net.size("n_head", 12)),
                                       .dropout = net.rate("resid_pdrop", 0.1),
                                       .layer_norm_epsilon = net.option("layer_norm_epsilon", 1e-5),
                                       .normalize_first = true};
  const int head_dim = width / options.num_heads;
  options.attention_dropout =
      gpt2_score_scale(net, head_dim, 0) ? net.lacking_rate("attn_pdrop", 0.1) : net.rate("attn_pdrop", 0.1);

  const TextDecoder text(net, {net.size("vocab_size", 50257), width, positions, /*is_tied_by_default=*/true});
  const Tensor words = text.words("wte");
  const Embedding places({.input_dim = positions, .output_dim = width, .name = "position_embeddings"});
  const Tensor sum =
      Add({.name = "embeddings_sum"})({words, net.add(places, "wpe", positions_of(text.ids(), "positions"))});
  Tensor x = with_dropout(sum, net.rate("embd_pdrop", 0.1), "embeddings_dropout");
  for (int i = 0; i < blocks; ++i) {
    options.name = format_text("block_{}", i);
    const DecoderBlock block =
        decoder_block(options, net.block_activation("activation_function", "gelu_new", options.name), x,
                      {.scale = gpt2_score_scale(net, head_dim, i)});
    x = block(x);
    const std::string at = format_text("h.{}.", i);
    net.bind(block.around_attention.norm, at + "ln_1");
    bind_fused_attention(net, block.attention, at + "attn.", width);
    net.bind(block.around_feed_forward.norm, at + "ln_2");
    bind_conv1d(net, block.up, at + "mlp.c_fc");
    bind_conv1d(net, block.down, at + "mlp.c_proj");
  }
  return text.finish(options, "ln_f", x);
}

}  // namespace

Family gpt2_family() {
  return {.model_type = "gpt2",
          .prefix = "transformer.",
          .class_prefix = "GPT2",
          .takes_pictures = false,
          .encoder = gpt2_decoder,
          .head = decoder_head,
          .token_dropout = decoder_token_dropout,
          .is_decoder = true};
}

}  // namespace lamina::detail
