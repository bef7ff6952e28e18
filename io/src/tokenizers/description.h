#pragma once

// What a checkpoint's tokenizer files say, in one form: that of tokenizer.json.

#include <lamina/graph/config.h>

#include <unordered_map>

#include "tokenizers/tokenizer.h"

namespace lamina::io {

using TokenIds = std::vector<int32_t>;

struct TokenHash : std::hash<std::string_view> {
  using is_transparent = void;
};
using TokenVocabulary = std::unordered_map<std::string, int32_t, TokenHash, std::equal_to<>>;

/// A token that is found in the text before that is cut into words.
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool is_special = false;
  /// It is found in the normalized text.
  bool is_normalized = false;
  /// It counts only where no letter or digit touches it.
  bool is_single_word = false;
  /// It takes the spaces before it, or after it, along.
  bool strips_left = false, strips_right = false;
};

struct TokenizerDescription {
  /// The parts of tokenizer.json. `model` has a `type`, and neither its vocabulary nor its merges.
  Config normalizer, pre_tokenizer, model, post_processor, decoder;
  TokenVocabulary vocabulary;
  /// In the order of their ranks.
  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<AddedToken> added_tokens;
  /// Whether special tokens that a text spells out are cut up like any other words.
  bool splits_special_tokens = false;
  int32_t id_count = 0, pad_id = 0;
  std::optional<int32_t> begin_id, end_id;
  int max_length = INT32_MAX;
  bool truncates_left = false;
  /// The file that has the steps and the merges, for errors.
  Location where;
};

TokenizerDescription describe_tokenizer(const TokenizerSource& source, const std::string& origin);

/// Refuses anything but a whole number from 0 to 2^24.
int32_t token_id_from(const Config& value);

}  // namespace lamina::io
