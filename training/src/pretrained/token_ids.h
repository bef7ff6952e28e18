#pragma once

// What all text families share. A model's one input is token ids, padded at the end, and all else follows from those.

#include "core/encoding/tokenizers.h"
#include "pretrained/assembly.h"

namespace lamina::detail {

/// Null if the checkpoint has none. `source` holds what the model's own settings say.
SharedTokenizer published_tokenizer(Assembly& net, io::TokenizerSource source);

/// Gives `table` the tokenizer, which may be null, calls it on `ids`, and binds it.
Tensor word_vectors(Assembly& net, const Layer& table, const std::string& module, const SharedTokenizer& tokenizer,
                    const Tensor& ids);

/// True for all but the pad ids at a row's end, since a text may spell out that token.
Tensor tokens_before_padding(const Tensor& ids, int pad_id);

struct MaskedStates {
  /// From the layer "tokens". Its padding is zero and masked.
  Tensor tokens;
  /// (batch, tokens, 1).
  Tensor mask;
};
MaskedStates masked_states(const Tensor& states, const Tensor& is_token);

}  // namespace lamina::detail
