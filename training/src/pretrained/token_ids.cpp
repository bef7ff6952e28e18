#include "pretrained/token_ids.h"

#include <lamina/layers/core.h>

#include "pretrained/sentence_modules.h"

namespace lamina::detail {

SharedTokenizer published_tokenizer(Assembly& net, io::TokenizerSource source) {
  source.model_type = net.option("tokenizer_class", net.option<std::string>("model_type", ""));
  for (const char* name : io::tokenizer_file_names) {
    if (std::optional<std::string> content = net.reader()(name)) source.files[name] = std::move(*content);
  }
  if (source.files.empty()) return nullptr;
  apply_sentence_settings(net, source);
  return std::make_shared<const io::Tokenizer>(std::move(source), net.source());
}

Tensor word_vectors(Assembly& net, const Layer& table, const std::string& module, const SharedTokenizer& tokenizer,
                    const Tensor& ids) {
  if (tokenizer == nullptr) return net.add(table, module, ids);
  const int64_t count = table.config().arguments().at("input_dim").as_integer();
  if (tokenizer->id_count() > count) {
    refuse_at(net.config().where(), "its 'vocab_size' is {}, but the tokenizer has {} ids.", count,
              tokenizer->id_count());
  }
  set_tokenizer(table, tokenizer);
  const std::optional<int32_t> separator = tokenizer->separator_id();
  if (!separator) return net.add(table, module, ids);
  const Tensor is_marked = keras_op("Equal", "is_spelled_separator", {ids, tensor(io::marked_id(*separator))});
  return net.add(table, module, keras_op("Where", "word_ids", {is_marked, tensor(*separator), ids}));
}

Tensor tokens_before_padding(const Tensor& ids, int pad_id) {
  const Tensor is_token = keras_op("NotEqual", "is_token", {ids, tensor(pad_id)});
  const Tensor so_far = keras_op("Cumsum", "tokens_so_far", {is_token}, {{"axis", 1}});
  const Tensor all = keras_op("Max", "token_count", {so_far}, {{"axis", 1}, {"keepdims", true}});
  return keras_op("LogicalOr", "mask", {is_token, keras_op("Less", "tokens_follow", {so_far, all})});
}

MaskedStates masked_states(const Tensor& states, const Tensor& is_token) {
  // Masking is the one layer of Keras that makes a mask and has no weights. Later layers then skip the padding too.
  const Tensor mask = keras_op("ExpandDims", "state_mask", {is_token}, {{"axis", -1}});
  return {Masking({.name = "tokens"})(keras_op("Where", "zeroed_padding", {mask, states, tensor(0.0F)})), mask};
}

}  // namespace lamina::detail
