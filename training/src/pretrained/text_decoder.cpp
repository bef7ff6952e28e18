#include "pretrained/text_decoder.h"

#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "pretrained/record.h"
#include "pretrained/sentence_modules.h"

namespace lamina::detail {
namespace {

constexpr auto last_states_name = "final_norm";
constexpr int no_pad_id = -1;

/// As for Transformers' `generate`, generation_config.json comes before config.json. Ids past the vocabulary, which
/// small models inherit from their class's defaults, are left out.
std::vector<int32_t> special_ids(Assembly& net, const char* key, int vocabulary) {
  std::vector<int32_t> ids;
  for (const Config* settings : {net.file(generation_settings_name), &net.config()}) {
    const Config* given = settings != nullptr ? settings->find(key) : nullptr;
    if (given == nullptr || given->is_null()) continue;
    for (const Config& each : given->one_or_more()) read_value(each, ids.emplace_back());
    break;
  }
  std::erase_if(ids, [&](int32_t id) { return id < 0 || id >= vocabulary; });
  return ids;
}

SharedTokenizer decoder_tokenizer(Assembly& net, const DecoderSizes& sizes) {
  if (embeds_sentences(net))
    refuse_at(net.file(modules_file_name)->where(), "sentence-transformers' pooling is not supported on a decoder.");
  io::TokenizerSource source = {.most_tokens = sizes.most_tokens,
                                .end_ids = special_ids(net, "eos_token_id", sizes.vocabulary)};
  if (const std::vector<int32_t> begin = special_ids(net, "bos_token_id", sizes.vocabulary); !begin.empty())
    source.begin_id = begin[0];
  net.record(chat_template_name);
  return published_tokenizer(net, std::move(source));
}

Layer word_table(const DecoderSizes& sizes, bool is_tied) {
  if (is_tied) return ReversibleEmbedding({.input_dim = sizes.vocabulary, .output_dim = sizes.width, .name = "words"});
  return Embedding({.input_dim = sizes.vocabulary, .output_dim = sizes.width, .name = "words"});
}

int decoder_pad_id(const Assembly& net, const SharedTokenizer& tokenizer) {
  return tokenizer != nullptr ? tokenizer->pad_id() : net.option("pad_token_id", no_pad_id);
}

/// The features are the state of the last token before the padding.
Encoded token_outputs(const Tensor& ids, const Tensor& states, int pad_id) {
  const auto [tokens, mask] = masked_states(states, tokens_before_padding(ids, pad_id));
  const Tensor so_far = keras_op("Cumsum", "states_so_far", {mask}, {{"axis", 1}});
  const Tensor all = keras_op("Max", "state_count", {so_far}, {{"axis", 1}, {"keepdims", true}});
  const Tensor from_last =
      keras_op("Where", "from_last_token", {keras_op("Equal", "is_from_last", {so_far, all}), tokens, tensor(0.0F)});
  return {ids, tokens, named_result(keras_op("Sum", "last_token", {from_last}, {{"axis", 1}}), "features")};
}

/// Only a checkpoint that names another class lacks the head.
bool has_language_head(const Assembly& net) {
  const auto classes = net.option<std::vector<std::string>>("architectures", {});
  return classes.empty() || std::ranges::any_of(classes, [](const std::string& name) {
           return name.ends_with("ForCausalLM") || name.ends_with("HeadModel") || name.ends_with("HeadsModel");
         });
}

}  // namespace

TextDecoder::TextDecoder(Assembly& net, const DecoderSizes& sizes)
    : net_(net),
      vocabulary_(sizes.vocabulary),
      is_tied_(net.option("tie_word_embeddings", sizes.is_tied_by_default)),
      tokenizer_(decoder_tokenizer(net, sizes)),
      ids_(Input({.shape = {unknown}, .dtype = DType::int32, .name = "token_ids"})),
      table_(word_table(sizes, is_tied_)) {
  net.require_option("add_cross_attention", false);
  net.require_option("is_causal", true);
  net.require_option("pruned_heads", Config::map());
  net.encoding = Encoding{.texts = "text"};
}

Tensor TextDecoder::words(const std::string& module) const {
  Tensor vectors = word_vectors(net_, table_, module, tokenizer_, ids_);
  if (is_tied_) net_.bindings.back().tied_name = "lm_head.weight";
  return vectors;
}

Encoded TextDecoder::finish(const TransformerDecoderOptions& options, const std::string& norm_module,
                            const Tensor& x) const {
  const Tensor states = net_.add(decoder_norm(options, last_states_name), norm_module, x);
  Encoded base = token_outputs(ids_, states, decoder_pad_id(net_, tokenizer_));
  if (!is_tied_ && !has_language_head(net_)) return base;
  base.logits = [self = *this, states] {
    if (self.is_tied_) return named_result(self.table_(states, {.keywords = {{"reverse", true}}}), logits_name);
    const Dense head({.units = self.vocabulary_, .use_bias = false, .name = "lm_head"});
    return named_result(self.net_.add(head, "/lm_head", states), logits_name);
  };
  return base;
}

DecoderBlock decoder_block(TransformerDecoderOptions options, const BlockActivation& activation, const Tensor& x,
                           AttentionVariant variant) {
  variant.is_nested = true;
  options.activation = activation.of_dense;
  check_options(options, "a decoder block");
  DecoderBlock block(options, x.spec(), variant);
  block.activation = activation.after_dense;
  return block;
}

Head decoder_head(Assembly& net, const Encoded& base) {
  // Transformers reads the last token that is not config.json's pad token, and lamina pads with the tokenizer's.
  const SharedTokenizer tokenizer = own_tokenizer(net.bindings.front().layer);
  const int skipped = net.option("pad_token_id", no_pad_id);
  if (tokenizer != nullptr && tokenizer->pad_id() != skipped) {
    const std::vector<int32_t> ids = tokenizer->encode("a");
    require(ids.empty() || (ids.back() != skipped && ids.back() != tokenizer->pad_id()),
            "its texts end in the id {}, which is padding either for the tokenizer or by 'pad_token_id', but not for "
            "both. So the token that its head reads cannot be told.",
            ids.empty() ? 0 : ids.back());
  }
  return {base.features, "score", /*has_bias=*/false};
}

double decoder_token_dropout(const Assembly& net) {
  return net.rate("classifier_dropout", net.rate("hidden_dropout", 0.1));
}

Model with_token_outputs(const Model& model) {
  const std::vector<Layer> layers = model.layers();
  const auto named = [&](std::string_view name) { return std::ranges::find(layers, name, &Layer::name); };
  if (named(last_states_name) == layers.end() || named("tokens") != layers.end()) return model;
  const PretrainedPtr record = heritage_of(*named(last_states_name)).pretrained;
  if (record == nullptr) return model;
  const Assembly net(record->source, recorded_files(record->files, nullptr));
  Tensors outputs = model.outputs();
  outputs.push_back(token_outputs(model.inputs().at(0), model.output_of(last_states_name),
                                  decoder_pad_id(net, tokenizer_of(model, 0)))
                        .features);
  Model whole(model.inputs(), outputs, {.trainable = model.trainable(), .name = model.name()});
  for (const Layer& layer : {Layer(whole), whole.get_layer("tokens"), whole.get_layer("features")}) {
    heritage_of(layer).pretrained = record;
    heritage_of(layer).is_loaded = true;
  }
  return whole;
}

}  // namespace lamina::detail
