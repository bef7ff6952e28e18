#include "core/encoding/text_form.h"

namespace lamina::detail {

std::vector<int32_t> TextForm::prompt_ids(std::string_view prompt) const {
  std::string text(prompt);
  // Without a mark, the model could not tell where a prompt ends.
  if (has_prompts && !text.ends_with('\n')) text += '\n';
  std::vector<int32_t> ids = tokenizer != nullptr ? tokenizer->encode_uncut(text, true) : text_ids(text);
  if (begin_id && (ids.empty() || tokenizer == nullptr)) ids.insert(ids.begin(), *begin_id);
  return ids;
}

std::vector<int32_t> TextForm::text_ids(std::string_view text) const {
  if (tokenizer != nullptr) return tokenizer->encode_uncut(text, false);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

std::optional<TextForm> text_form_of(const Model& model) {
  const SharedTokenizer tokenizer = model.inputs().size() == 1 ? tokenizer_of(model, 0) : nullptr;
  if (tokenizer == nullptr) return {};
  return TextForm{tokenizer, tokenizer->source().most_tokens, tokenizer->begin_id(), tokenizer->end_ids()};
}

}  // namespace lamina::detail
