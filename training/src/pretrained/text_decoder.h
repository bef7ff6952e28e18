#pragma once

// What the families of language models share. Their logits need no mask, since no token sees a later one.

#include <lamina/layers/internal/decoder_block.h>
#include <lamina/training/model.h>

#include "pretrained/family.h"
#include "pretrained/token_ids.h"

namespace lamina::detail {

inline constexpr auto logits_name = "logits";
inline constexpr auto generation_settings_name = "generation_config.json";
inline constexpr auto chat_template_name = "chat_template.jinja";

struct DecoderSizes {
  int vocabulary, width;
  /// How many tokens the model has positions for.
  int most_tokens;
  /// Whether the head uses the tokens' vectors, where config.json does not say.
  bool is_tied_by_default;
};

class TextDecoder {
 public:
  /// Reads the tokenizer, if the checkpoint has one.
  TextDecoder(Assembly& net, const DecoderSizes& sizes);

  const Tensor& ids() const { return ids_; }
  /// A vector for each token.
  Tensor words(const std::string& module) const;
  /// Normalizes the last block's result as these options' blocks do, and goes on to the outputs.
  Encoded finish(const TransformerDecoderOptions& options, const std::string& norm_module, const Tensor& x) const;

 private:
  Assembly& net_;
  int vocabulary_;
  bool is_tied_;
  SharedTokenizer tokenizer_;
  Tensor ids_;
  Layer table_;
};

/// For `x`, with that activation in the place of the options' own.
DecoderBlock decoder_block(TransformerDecoderOptions options, const BlockActivation& activation, const Tensor& x,
                           AttentionVariant variant);

/// The head of a classifier of texts, and the rate in front of one of tokens.
Head decoder_head(Assembly& net, const Encoded& base);
double decoder_token_dropout(const Assembly& net);

/// A pretrained language model with "features" as one more output, and so with "tokens", to cut it at either. They are
/// not on the way to its logits. Any other model is given back as it is.
Model with_token_outputs(const Model& model);

}  // namespace lamina::detail
