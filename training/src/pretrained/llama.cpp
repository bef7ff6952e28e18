// Llama, and the families that differ from it only in their attention's biases, norms and window.

#include <algorithm>
#include <numbers>

#include "pretrained/text_decoder.h"

namespace lamina::detail {
namespace {

/// A family's defaults in Transformers, and what its config.json says in keys of its own.
struct LlamaKind {
  int vocabulary = 32000, intermediate_size = 11008, positions = 2048;
  std::optional<int> key_heads = {}, head_dim = {}, window = {};
  bool has_feed_forward_biases = false;
  AttentionVariant attention = {.has_input_biases = false, .has_output_bias = false};
};

/// Unlike an absent key, null switches these sizes' defaults off.
std::optional<int> nullable_size(const Assembly& net, const char* key, std::optional<int> if_absent) {
  const Config* given = net.config().find(key);
  if (given == nullptr) return if_absent;
  return given->is_null() ? std::nullopt : std::optional(net.size(key, 1));
}

/// Transformers 5 has all of these in `rope_parameters`, and earlier ones had some beside `rope_scaling`.
class RopeSettings {
 public:
  explicit RopeSettings(const Config& config) : config_(config) {
    for (const char* key : {"rope_parameters", "rope_scaling"}) {
      const Config* given = config.find(key);
      if (given == nullptr || given->is_null()) continue;
      if (!given->is_map()) refuse_at(given->where(), "'{}' must be a map, got {}.", key, *given);
      for (const std::string& inner : given->keys()) {
        if (given->at(inner).is_map())
          refuse_at(given->where(), "'{}' for each kind of layer, such as '{}', are not supported.", key, inner);
      }
      if (!given->keys().empty()) section_ = given;
    }
  }

  Config type() const {
    for (const char* key : {"rope_type", "type"}) {
      if (const Config* given = section_ != nullptr ? section_->find(key) : nullptr) return *given;
    }
    return "default";
  }

  double number(const char* key, std::optional<double> fallback = {}) const {
    for (const Config* place : {section_, &config_}) {
      const Config* given = place != nullptr ? place->find(key) : nullptr;
      if (given == nullptr || given->is_null()) continue;
      if (given->as_real() > 0) return given->as_real();
      refuse_at(given->where(), "'{}' must be positive, got {}.", key, *given);
    }
    if (!fallback) refuse_at(type().where(), "the rope type {} needs a '{}'.", type(), key);
    return *fallback;
  }

 private:
  const Config& config_;
  const Config* section_ = nullptr;
};

/// Llama 3 slows its long waves down by `factor`, keeps its short ones, and blends the two in between.
void stretch_long_waves(std::vector<float>& frequencies, const RopeSettings& rope, int positions) {
  const double factor = rope.number("factor"), low = rope.number("low_freq_factor");
  const double high = rope.number("high_freq_factor");
  const double length = rope.number("original_max_position_embeddings", positions);
  for (float& frequency : frequencies) {
    const double turns = length * frequency / (2 * std::numbers::pi);
    double kept = turns > high ? 1 : 0;
    if (turns > low && turns <= high) kept = (turns - low) / (high - low);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

std::vector<float> llama_frequencies(const Assembly& net, int64_t head_dim, int positions) {
  const RopeSettings rope(net.config());
  require(rope.number("partial_rotary_factor", 1) == 1, "a 'partial_rotary_factor' other than 1 is not supported.");
  std::vector<float> frequencies = rotary_frequencies(head_dim, rope.number("rope_theta", 10000));
  const Config type = rope.type();
  if (type == "linear") {
    for (float& frequency : frequencies) frequency /= static_cast<float>(rope.number("factor"));
  } else if (type == "llama3") {
    stretch_long_waves(frequencies, rope, positions);
  } else if (type != "default") {
    refuse_at(type.where(), "the rope type {} is not supported. These are: default, linear, llama3.", type);
  }
  return frequencies;
}

/// Within its window a model sees all earlier tokens. Looking the positions up refuses any that lie past it.
Tensor within_window(const Tensor& positions, int window) {
  std::vector<int32_t> all(window);
  for (int i = 0; i < window; ++i) all[i] = i;
  // In Keras, a cumulative sum gives floats.
  const Tensor places = keras_op("Cast", "whole_positions", {positions}, {{"dtype", "int32"}});
  return keras_op("Take", "positions_in_sliding_window", {tensor(all, {window}), places}, {{"axis", 0}});
}

void bind_llama_block(Assembly& net, const DecoderBlock& block, const std::string& at, bool normalizes_heads) {
  const std::string attention = at + "self_attn.";
  net.bind(block.around_attention.norm, at + "input_layernorm");
  net.bind_attention(block.attention,
                     {attention + "q_proj", attention + "k_proj", attention + "v_proj", attention + "o_proj"});
  if (normalizes_heads) {
    net.bind(block.attention, weight_of_part(block.attention, "query_norm", 0), attention + "q_norm.weight");
    net.bind(block.attention, weight_of_part(block.attention, "key_norm", 0), attention + "k_norm.weight");
  }
  net.bind(block.around_feed_forward.norm, at + "post_attention_layernorm");
  net.bind(block.gate, at + "mlp.gate_proj");
  net.bind(block.up, at + "mlp.up_proj");
  net.bind(block.down, at + "mlp.down_proj");
}

Encoded llama_layers(Assembly& net, const LlamaKind& kind) {
  const int width = net.size("hidden_size", 4096), positions = net.size("max_position_embeddings", kind.positions);
  TransformerDecoderOptions options = {.intermediate_dim = net.size("intermediate_size", kind.intermediate_size),
                                       .num_heads = net.size("num_attention_heads", 32),
                                       .num_key_value_heads = nullable_size(net, "num_key_value_heads", kind.key_heads),
                                       .attention_dropout = net.lacking_rate("attention_dropout", 0),
                                       .gated = true,
                                       .use_bias = kind.has_feed_forward_biases,
                                       .normalization = "rms",
                                       .layer_norm_epsilon = net.option("rms_norm_eps", 1e-6),
                                       .normalize_first = true,
                                       .rotary = true};
  const int head_dim = net.size("head_dim", kind.head_dim.value_or(std::max(width / options.num_heads, 1)), 1 << 16);
  options.head_dim = head_dim;
  const int most_tokens = std::min(positions, kind.window.value_or(positions));

  const TextDecoder text(net,
                         {net.size("vocab_size", kind.vocabulary), width, most_tokens, /*is_tied_by_default=*/false});
  Tensor x = text.words("embed_tokens");
  Tensor places = positions_of(text.ids(), "positions");
  if (kind.window) places = within_window(places, most_tokens);
  const RotaryTables tables =
      rotary_tables(places, llama_frequencies(net, head_dim, positions), 4, x.dtype(), "rotary");
  for (int i = 0; i < net.count("num_hidden_layers", 32); ++i) {
    options.name = format_text("block_{}", i);
    const DecoderBlock block =
        decoder_block(options, net.block_activation("hidden_act", "silu", options.name), x, kind.attention);
    x = block(x, tables);
    bind_llama_block(net, block, format_text("layers.{}.", i), kind.attention.normalizes_heads);
  }
  return text.finish(options, "norm", x);
}

Encoded llama_decoder(Assembly& net) {
  const bool has_biases = net.option("attention_bias", false);
  return llama_layers(net, {.has_feed_forward_biases = net.option("mlp_bias", false),
                            .attention = {.has_input_biases = has_biases, .has_output_bias = has_biases}});
}

Encoded mistral_decoder(Assembly& net) {
  return llama_layers(net, {.intermediate_size = 14336,
                            .positions = 131072,
                            .key_heads = 8,
                            .window = nullable_size(net, "sliding_window", 4096)});
}

LlamaKind qwen_kind(const Assembly& net) {
  LlamaKind kind = {.vocabulary = 151936, .intermediate_size = 22016, .positions = 32768, .key_heads = 32};
  if (net.option("use_sliding_window", false)) kind.window = nullable_size(net, "sliding_window", 4096);
  return kind;
}

Encoded qwen2_decoder(Assembly& net) {
  LlamaKind kind = qwen_kind(net);
  kind.attention.has_input_biases = true;
  return llama_layers(net, kind);
}

Encoded qwen3_decoder(Assembly& net) {
  LlamaKind kind = qwen_kind(net);
  const bool has_biases = net.option("attention_bias", false);
  kind.head_dim = 128;
  kind.attention = {.has_input_biases = has_biases, .has_output_bias = has_biases, .normalizes_heads = true};
  return llama_layers(net, kind);
}

Family like_llama(const char* model_type, const char* class_prefix, Encoded (*decoder)(Assembly&)) {
  return {.model_type = model_type,
          .prefix = "model.",
          .class_prefix = class_prefix,
          .takes_pictures = false,
          .encoder = decoder,
          .head = decoder_head,
          .token_dropout = decoder_token_dropout,
          .token_module = "score",
          .is_decoder = true};
}

}  // namespace

Family llama_family() { return like_llama("llama", "Llama", llama_decoder); }
Family mistral_family() { return like_llama("mistral", "Mistral", mistral_decoder); }
Family qwen2_family() { return like_llama("qwen2", "Qwen2", qwen2_decoder); }
Family qwen3_family() { return like_llama("qwen3", "Qwen3", qwen3_decoder); }

}  // namespace lamina::detail
