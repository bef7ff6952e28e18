#pragma once

// The special tokens around a text or a pair: what tokenizer.json calls the post-processor.

#include "tokenizers/description.h"

namespace lamina::io {

struct TokenTemplate {
  /// In `ids`, these stand for the tokens of the first text and of the second.
  static constexpr int32_t first_text = -1, second_text = -2;

  TokenIds ids;
  /// The token type of each of `ids`.
  std::vector<int64_t> types;

  int special_count() const;
  TokenIds filled(const TokenIds& first, const TokenIds& second) const;
};

struct TokenTemplates {
  TokenTemplate single, pair;

  /// The token after whose first occurrence all have type 1, if the types follow that rule.
  std::optional<int32_t> separator() const;
};

TokenTemplates templates_from(const Config& post_processor);

}  // namespace lamina::io
