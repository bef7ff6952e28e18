#pragma once

// Texts as a language model's data: windows of tokens, each with the next token as its target.

#include "core/base/advice.h"
#include "data/samples.h"

namespace lamina::detail {

/// Whether the source is one text for each row, or one long text, and has nothing else to predict.
bool has_only_text(const Source& source);
bool has_only_text(const Encoding& encoding);

/// Whether the model is to learn the next tokens of what the encoding reads.
bool learns_next_tokens(const Model& model, const Encoding& encoding);
/// Whether it is a pretrained decoder, or has been trained on next tokens.
bool is_language_model(const Model& model);

/// Refuses a built model whose shapes are not those of a language model.
void require_token_scores(const Model& model);

/// Cuts texts into the rows of a language model.
class NextTokens {
 public:
  /// Builds the model if it has no input yet, and refuses one that cannot read or score tokens.
  NextTokens(const Model& model, const Encoding& encoding);

  /// Makes it a language model, with this encoding and its loss. Refuses one that is not causal.
  void settle() const;
  /// The examples' first text is the one to learn, and any second one is its prompt.
  Dataset rows(const Examples& examples, const std::string& path, Advice& advice) const;

 private:
  const Model& model_;
  Encoding encoding_;
  bool is_length_given_;
  /// The most tokens of a window.
  int64_t length_ = 0;
};

}  // namespace lamina::detail
