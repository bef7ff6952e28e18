#pragma once

// From tokens back to text: what tokenizer.json calls the decoder.

#include <lamina/graph/error.h>

#include <functional>

#include "tokenizers/description.h"

namespace lamina::io {

/// It works a token at a time, so that a text can be shown as it grows.
class TokenDecoder {
 public:
  explicit TokenDecoder(const TokenizerDescription& description);

  /// As `Tokenizer::bytes_of`.
  std::string bytes_of(int32_t id, bool begins_text) const;

 private:
  using Step = std::function<std::string(std::string token, bool begins_text)>;
  void add_steps(const Config& decoder);

  std::unordered_map<int32_t, std::string> tokens_;
  std::vector<Step> steps_;
  /// Most models never decode, so a decoder that lamina lacks is refused only when it is needed.
  std::optional<InputError> refusal_;
};

}  // namespace lamina::io
