#pragma once

// How texts become the ids of a language model. Training and generation both ask here, so that they agree.

#include <lamina/training/model.h>

#include "core/encoding/tokenizers.h"

namespace lamina::detail {

struct TextForm {
  /// Null for a model of bytes, whose ids are the bytes of UTF-8.
  SharedTokenizer tokenizer = {};
  /// The most tokens that the model takes.
  int64_t length = INT32_MAX;
  /// What a text without a prompt starts from.
  std::optional<int32_t> begin_id = {};
  /// Each ends a text. Training appends the first.
  std::vector<int32_t> end_ids = {};

  /// The ids that the model is to continue, uncut: after the template's first tokens, and for bytes after `begin_id`.
  /// An empty prompt gives `begin_id`, if there is one.
  std::vector<int32_t> prompt_ids(std::string_view prompt) const;
  /// The ids of a text alone, as they follow a prompt's.
  std::vector<int32_t> text_ids(std::string_view text) const;
};

/// A model of bytes begins and ends its texts with this one, which no text holds.
inline constexpr int32_t boundary_byte = 0;

TextForm form_of_bytes(int64_t length = INT32_MAX);
/// Nothing for a model that has no tokenizer and was not trained on bytes.
std::optional<TextForm> text_form_of(const Model& model);

}  // namespace lamina::detail
