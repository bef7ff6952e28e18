#pragma once

#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>
#include <lamina/training/model.h>

namespace lamina::detail {

/// Makes the row of a text for an input that `takes_text`. Its length follows from that text alone.
class ServedText {
 public:
  ServedText(const Model& model, size_t input);

  /// Only a tokenizer takes pairs, and heeds the spaces around a text.
  bool has_tokenizer() const { return tokenizer_ != nullptr; }
  Tensor row_of(std::string_view text, std::optional<std::string_view> second = {}) const;

 private:
  Tensor padded_row(std::span<const int32_t> ids, int32_t padding) const;

  std::shared_ptr<const TextTokenizer> tokenizer_;
  std::optional<Layer> reader_;
  int64_t least_length_ = 1, most_length_ = INT64_MAX;
  /// Whether padding changes no answer. Few lengths need few plans, and let more texts share a batch.
  bool may_round_length_ = false;
};

}  // namespace lamina::detail
