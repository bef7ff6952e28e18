#pragma once

// What sentence-transformers puts around an encoder: the modules that modules.json lists, and its own settings.

#include <lamina/io/internal/tokenizers.h>

#include "pretrained/assembly.h"

namespace lamina::detail {

inline constexpr auto modules_file_name = "modules.json";
inline constexpr auto sentence_settings_name = "sentence_bert_config.json";

/// Whether the checkpoint lists a module that pools.
bool embeds_sentences(Assembly& net);
/// Sets the length limit and the case.
void apply_sentence_settings(Assembly& net, io::TokenizerSource& source);
/// Calls the modules on `tokens`, whose padding is zero and masked. `mask` is (batch, tokens, 1).
Tensor sentence_embedding(Assembly& net, const Tensor& tokens, const Tensor& mask);

}  // namespace lamina::detail
