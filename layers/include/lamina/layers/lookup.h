#pragma once

// Tensors hold no strings. So text becomes token numbers before it enters a model, by `ids`, and the layers for text
// do the rest of their work on those numbers. In files, such a model has a string input, as Keras expects.

#include <lamina/layers/network.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

/// A list, or by default none.
template <class Item>
struct GivenList : std::vector<Item> {
  using std::vector<Item>::vector;
  GivenList(std::vector<Item> items) : std::vector<Item>(std::move(items)) {}

  static GivenList from_config(const Config& config) {
    std::vector<Item> items;
    require(config.is_null() || config.is_list(), "expected a list, got {}.", config);
    if (config.is_list()) read_value(config, items);
    return items;
  }
  Config config() const { return this->empty() ? Config() : write_value(static_cast<const std::vector<Item>&>(*this)); }
};

/// `3` stands for runs of 1, 2 and 3 tokens; a list, for those lengths alone.
struct NGrams {
  NGrams() = default;
  NGrams(int longest);
  NGrams(std::initializer_list<int64_t> lengths) : lengths(lengths) {}
  static NGrams from_config(const Config& config);
  Config config() const;

  Ints lengths;
};

#define LAMINA_OUTPUT_MODE_OPTION \
  (std::string, output_mode, "int", one_of("int", "one_hot", "multi_hot", "count", "tf_idf", "binary", "tf-idf"))

struct TextVectorizationOptions {
  /// `vocabulary_size` follows from the vocabulary. Keras's files have it.
  LAMINA_LAYER_OPTIONS((std::optional<int>, max_tokens, {}, between(2, INT32_MAX)),
                       (std::optional<std::string>, standardize, "lower_and_strip_punctuation",
                        one_of("lower_and_strip_punctuation", "lower", "strip_punctuation")),
                       (std::optional<std::string>, split, "whitespace", one_of("whitespace", "character")),
                       (NGrams, ngrams, {}), LAMINA_OUTPUT_MODE_OPTION,
                       (std::optional<int>, output_sequence_length, {}, positive), (bool, pad_to_max_tokens, false),
                       (GivenList<std::string>, vocabulary, {}), (GivenList<double>, idf_weights, {}),
                       (std::optional<int>, vocabulary_size, {}))
  static Config unsupported();
};
/// Splits each text into tokens, and gives their numbers or counts.
struct TextVectorization : Layer {
  explicit TextVectorization(TextVectorizationOptions options = {});
  void adapt(const std::vector<std::string>& texts) const;
  /// With the tokens for padding and for unknown words in front.
  std::vector<std::string> vocabulary() const;
  /// What the layer is called on: int32, (texts, tokens).
  Tensor ids(const std::vector<std::string>& texts) const;
};

struct StringLookupOptions {
  LAMINA_LAYER_OPTIONS((std::optional<int>, max_tokens, {}, between(2, INT32_MAX)),
                       (int, num_oov_indices, 1, between(0, 1)), (std::optional<std::string>, mask_token, {}),
                       (std::string, oov_token, "[UNK]"), (GivenList<std::string>, vocabulary, {}),
                       (GivenList<double>, idf_weights, {}), LAMINA_OUTPUT_MODE_OPTION,
                       (bool, pad_to_max_tokens, false), (std::optional<int>, vocabulary_size, {}))
  static Config unsupported();
};
/// Gives each whole string its number.
struct StringLookup : Layer {
  explicit StringLookup(StringLookupOptions options = {});
  void adapt(const std::vector<std::string>& strings) const;
  std::vector<std::string> vocabulary() const;
  /// What the layer is called on: int32, (strings, 1).
  Tensor ids(const std::vector<std::string>& strings) const;
};

struct IntegerLookupOptions {
  LAMINA_LAYER_OPTIONS((std::optional<int>, max_tokens, {}, between(2, INT32_MAX)),
                       (int, num_oov_indices, 1, between(0, 1 << 20)), (std::optional<int64_t>, mask_token, {}),
                       (int64_t, oov_token, -1), (GivenList<int64_t>, vocabulary, {}),
                       (GivenList<double>, idf_weights, {}), (bool, invert, false), LAMINA_OUTPUT_MODE_OPTION,
                       (bool, pad_to_max_tokens, false), (std::optional<int>, vocabulary_size, {}))
  static Config unsupported();
};
/// Gives each integer its number in a vocabulary. It is called on the integers themselves.
struct IntegerLookup : Layer {
  explicit IntegerLookup(IntegerLookupOptions options = {});
  void adapt(const Tensor& integers) const;
  Ints vocabulary() const;
};

/// The texts as this input of the model takes them: the `ids` of the TextVectorization or StringLookup that reads it.
Tensor text_ids(const Network& model, const std::vector<std::string>& texts, size_t input = 0);

}  // namespace lamina
