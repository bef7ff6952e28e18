#include "core/model/text_form.h"

#include "core/model/provenance.h"

namespace lamina::detail {

std::vector<int32_t> TextForm::prompt_ids(std::string_view prompt) const {
  std::vector<int32_t> ids = tokenizer != nullptr ? tokenizer->encode_uncut(prompt, true) : text_ids(prompt);
  if (begin_id && (ids.empty() || tokenizer == nullptr)) ids.insert(ids.begin(), *begin_id);
  return ids;
}

std::vector<int32_t> TextForm::text_ids(std::string_view text) const {
  if (tokenizer != nullptr) return tokenizer->encode_uncut(text, false);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

TextForm form_of_bytes(int64_t length) { return {nullptr, length, boundary_byte, {boundary_byte}}; }

std::optional<TextForm> text_form_of(const Model& model) {
  const SharedTokenizer tokenizer = model.inputs().size() == 1 ? tokenizer_of(model, 0) : nullptr;
  if (tokenizer != nullptr)
    return TextForm{tokenizer, tokenizer->source().most_tokens, tokenizer->begin_id(), tokenizer->end_ids()};
  const std::optional<Encoding>& encoding = provenance_of(model).encoding();
  if (!encoding || !encoding->predicts_tokens) return {};
  return form_of_bytes(encoding->source.length.value_or(INT32_MAX));
}

}  // namespace lamina::detail
