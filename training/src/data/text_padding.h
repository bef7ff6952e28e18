#pragma once

// Texts differ in length, and a batch's rows do not. No text may be changed by its neighbours, or pay for the longest.

#include <lamina/layers/internal/network.h>
#include <lamina/training/model.h>

#include "core/base/advice.h"
#include "data/working_copy.h"

namespace lamina::detail {

/// Whether a TextVectorization without an `output_sequence_length` reads this input.
bool has_open_length(const Model& model, size_t input);
/// Whether the padding after a text changes what the model makes of it. A mask alone does not settle that, since not
/// every layer heeds one.
bool is_changed_by_padding(const Model& model, size_t input);

/// Gives such an input a length that covers nearly all of these texts, if padding changes the model's results.
void fix_text_length(const Model& model, size_t input, const std::vector<std::string>& texts, Advice& advice);

/// For an input with a tokenizer: the length that every text is padded to, if padding changes the model's results, or
/// with `may_train` might once it is trained.
std::optional<int64_t> padded_token_count(const Model& model, size_t input, bool may_train);

/// The next of 8, 12, 16, 24, 32, 48, …, since each length of a batch needs a plan of its own.
int64_t rounded_token_count(int64_t length);

/// The token numbers of texts, without padding.
class RaggedTexts {
 public:
  RaggedTexts(const Model& model, size_t input, const std::vector<std::string>& texts);
  /// From a tokenizer's ids. No batch gets fewer than `least` tokens.
  RaggedTexts(const std::vector<std::vector<int32_t>>& rows, int32_t pad_id, int64_t least);

  int64_t length_of(int64_t row) const { return starts_[row + 1] - starts_[row]; }
  bool has_equal_lengths() const { return longest_ * rows() == std::ssize(tokens_); }
  /// Whether padding all to the longest would at most double them.
  bool is_cheap_to_pad() const { return longest_ * rows() <= 2 * std::ssize(tokens_); }
  /// One int32 for each text.
  Tensor checksums() const;
  /// With `rounds_up`, to a `rounded_token_count`.
  Tensor padded(std::span<const int64_t> rows, bool rounds_up) const;
  /// See `HeldValues::share`.
  void share() { tokens_.share(); }

 private:
  int64_t rows() const { return std::ssize(starts_) - 1; }
  std::span<const int32_t> tokens_of(int64_t row) const { return tokens_.read(starts_[row], length_of(row)); }

  HeldValues<int32_t> tokens_;
  Ints starts_ = {0};
  int64_t least_ = 1, longest_ = 0;
  int32_t padding_;
};

}  // namespace lamina::detail
