#include "pretrained/text_encoder.h"

#include <lamina/layers/core.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>

#include "pretrained/sentence_modules.h"

namespace lamina::detail {

TextEncoder::TextEncoder(Assembly& net, int width, int most_tokens, int default_pad_id)
    : net_(net),
      width_(width),
      tokenizer_(published_tokenizer(net, {.most_tokens = most_tokens})),
      ids_(Input({.shape = {unknown}, .dtype = DType::int32, .name = "token_ids"})),
      mask_(tokens_before_padding(
          ids_, tokenizer_ != nullptr ? tokenizer_->pad_id() : net.option("pad_token_id", default_pad_id))),
      attention_mask_(keras_op("ExpandDims", "attention_mask", {mask_}, {{"axis", 1}})) {
  for (const char* key : {"is_decoder", "add_cross_attention"}) net.require_option(key, false);
  net.require_option("pruned_heads", Config::map());
  net.encoding = Encoding{.texts = "text"};
}

Tensor TextEncoder::words(int default_vocabulary) const {
  const int count = net_.size("vocab_size", default_vocabulary);
  const Embedding table({.input_dim = count, .output_dim = width_, .name = "word_embeddings"});
  return word_vectors(net_, table, "embeddings.word_embeddings", tokenizer_, ids_);
}

Tensor TextEncoder::positions(const Tensor& places, int count) const {
  return net_.add(Embedding({.input_dim = count, .output_dim = width_, .name = "position_embeddings"}),
                  "embeddings.position_embeddings", places);
}

Tensor TextEncoder::token_types(int count) const {
  // A model that embeds sentences takes no pairs, so there a separator in a text starts no second one.
  const bool takes_pairs = tokenizer_ != nullptr && count > 1 && !embeds_sentences(net_);
  Tensor types;
  if (const std::optional<int32_t> separator = takes_pairs ? tokenizer_->separator_id() : std::nullopt) {
    const Tensor is_separator = keras_op("Equal", separator_search_name, {ids_, tensor(*separator)});
    const Tensor so_far = keras_op("Cumsum", "separators_so_far", {is_separator}, {{"axis", 1}});
    const Tensor own = keras_op("Cast", "separators_here", {is_separator}, {{"dtype", "int32"}});
    types = keras_op("Cast", "token_types", {keras_op("Greater", "is_second", {so_far, own})}, {{"dtype", "int32"}});
  } else {
    types = keras_op("ZerosLike", "token_types", {ids_});
  }
  return net_.add(Embedding({.input_dim = count, .output_dim = width_, .name = "token_type_embeddings"}),
                  "embeddings.token_type_embeddings", types);
}

Tensor TextEncoder::embedded(const Tensors& parts, double epsilon, double dropout) const {
  const Tensor normalized = net_.add(LayerNormalization({.epsilon = epsilon, .name = "embeddings_norm"}),
                                     "embeddings.LayerNorm", Add({.name = "embeddings_sum"})(parts));
  return with_dropout(normalized, dropout, "embeddings_dropout");
}

Encoded TextEncoder::finish(const Tensor& states) const {
  const auto [tokens, mask] = masked_states(states, mask_);
  return {
      ids_, tokens,
      named_result(embeds_sentences(net_) ? sentence_embedding(net_, tokens, mask) : first_token(tokens, "first_token"),
                   "features")};
}

}  // namespace lamina::detail
