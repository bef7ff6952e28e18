#pragma once

// What the families of text encoders share.

#include "pretrained/family.h"
#include "pretrained/token_ids.h"

namespace lamina::detail {

class TextEncoder {
 public:
  /// Reads the tokenizer, if the checkpoint has one. `most_tokens` is how many the model has positions for.
  TextEncoder(Assembly& net, int width, int most_tokens, int default_pad_id);

  const Tensor& ids() const { return ids_; }
  /// As MultiHeadAttention takes it.
  const Tensor& attention_mask() const { return attention_mask_; }

  /// Each gives a vector for each token. `places` numbers the tokens.
  Tensor words(int default_vocabulary) const;
  Tensor positions(const Tensor& places, int count) const;
  Tensor token_types(int count) const;
  /// Adds those up, normalizes them, and applies dropout.
  Tensor embedded(const Tensors& parts, double epsilon, double dropout) const;

  /// Masks the padding of the last states, and pools them.
  Encoded finish(const Tensor& states) const;

 private:
  Assembly& net_;
  int width_;
  SharedTokenizer tokenizer_;
  Tensor ids_, mask_, attention_mask_;
};

/// BERT's embeddings and blocks, which RoBERTa has too.
Encoded bert_layers(Assembly& net, const TextEncoder& text, const Tensor& words, const Tensor& positions);
/// The dropout in front of their heads.
double bert_head_dropout(const Assembly& net);

}  // namespace lamina::detail
