#pragma once

// From one word to its tokens: what tokenizer.json calls the model.

#include <functional>

#include "tokenizers/description.h"

namespace lamina::io {

/// Appends the word's ids.
using SubwordModel = std::function<void(std::string_view word, TokenIds& ids)>;
/// WordPiece or BPE. It takes the description's vocabulary.
SubwordModel subword_model_from(TokenizerDescription& description);

}  // namespace lamina::io
