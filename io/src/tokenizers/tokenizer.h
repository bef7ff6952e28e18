#pragma once

// The tokenizer of a pretrained model, as Hugging Face's files describe it. docs/reference/tokenizers.md says what is
// read.

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

inline constexpr std::array<const char*, 7> tokenizer_file_names = {"tokenizer.json",
                                                                    "tokenizer_config.json",
                                                                    "special_tokens_map.json",
                                                                    "added_tokens.json",
                                                                    "vocab.txt",
                                                                    "vocab.json",
                                                                    "merges.txt"};
inline constexpr size_t largest_tokenizer_file = size_t{64} << 20;

/// All that a tokenizer is made from, and so all that a model file stores of it.
struct TokenizerSource {
  /// The content of those of `tokenizer_file_names` that the checkpoint has.
  std::map<std::string, std::string> files = {};
  /// The `tokenizer_class` or else the `model_type` of config.json, for files that do not name their class.
  std::string model_type = {};
  /// The most tokens that the model has positions for.
  int most_tokens = INT32_MAX;
  /// Where texts are cut. Without it, at the files' own limit.
  std::optional<int> max_length = {};
  /// sentence-transformers may lower a text's case before its tokenizer sees it.
  bool lower_case = false;
  /// A language model's token that begins a text, and those that end one. Without any, the files' own count.
  std::optional<int32_t> begin_id = {};
  std::vector<int32_t> end_ids = {};

  bool operator==(const TokenizerSource&) const = default;
};

/// A negative number for an id, and the id for that number.
constexpr int32_t marked_id(int32_t id) { return -1 - id; }

/// It never changes, and any number of threads may use it.
class Tokenizer {
 public:
  /// `origin` stands for the folder of the files in errors.
  Tokenizer(TokenizerSource source, const std::string& origin);
  ~Tokenizer();

  const TokenizerSource& source() const { return source_; }
  /// All ids are less than this.
  int32_t id_count() const;
  int32_t pad_id() const;
  /// The token after which those of a pair have type 1. Nothing if all have type 0.
  std::optional<int32_t> separator_id() const;
  /// The most ids that `encode` gives, special tokens included.
  int max_length() const;

  /// The ids of a text or of a pair in UTF-8, with the template's special tokens, cut to `max_length`.
  /// With `marks_separators`, a separator that `text` spells out gets `marked_id`, so that it begins no second text.
  std::vector<int32_t> encode(std::string_view text, std::optional<std::string_view> second = {},
                              bool marks_separators = false) const;
  /// The ids of a text of any length, as a start after the template's first tokens, or else to go on from another.
  std::vector<int32_t> encode_uncut(std::string_view text, bool with_template) const;

  /// The source's, or else those of the files' `bos_token` and `eos_token`.
  std::optional<int32_t> begin_id() const;
  std::vector<int32_t> end_ids() const;
  /// What a token adds to a text, which may be a part of a character. Special and unknown ids add nothing. A text's
  /// first token may lose the space before it. Refuses a decoder that lamina lacks.
  std::string bytes_of(int32_t id, bool begins_text) const;

 private:
  struct Parts;
  TokenizerSource source_;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace lamina::io
