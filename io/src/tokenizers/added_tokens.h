#pragma once

#include <array>
#include <set>

#include "tokenizers/description.h"
#include "tokenizers/steps.h"

namespace lamina::io {

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokens {
 public:
  /// `spelling` is what stands for the token in a text.
  void add(const std::string& spelling, const AddedToken& token);
  /// Appends the id of each token that it finds, and calls `between` in turn with the text around them.
  void split(std::string_view text, TokenIds& ids, const WordSink& between) const;

 private:
  using Tokens = std::unordered_map<std::string, AddedToken, TokenHash, std::equal_to<>>;
  /// Null if the text begins with none.
  const Tokens::value_type* token_at(std::string_view text) const;

  Tokens tokens_;
  /// The lengths of the spellings that begin with each byte.
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;
};

}  // namespace lamina::io
