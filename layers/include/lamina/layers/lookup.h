#pragma once

// Tensors hold no strings. So text becomes token numbers before it enters a model, by `ids`, and the layers for text
// do the rest of their work on those numbers. In files, such a model has a string input, as Keras expects.

#include <lamina/layers/network.h>
#include <lamina/layers/optional_int_list.h>

namespace lamina {

/// An option that holds a list, or by default none.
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

/// The lengths of n-grams: `3` stands for runs of 1, 2 and 3 tokens; a list, for those lengths alone.
struct NGrams {
  NGrams() = default;
  NGrams(int longest);
  NGrams(std::initializer_list<int64_t> lengths) : lengths(lengths) {}
  static NGrams from_config(const Config& config);
  Config config() const;

  Ints lengths;
};

#define LAMINA_OUTPUT_MODE_OPTION                                                                                 \
  (std::string, output_mode, "int", one_of("int", "one_hot", "multi_hot", "count", "tf_idf", "binary", "tf-idf"), \
   "Whether the output is the tokens' numbers, or a vector as wide as the vocabulary that marks or counts them.")

struct TextVectorizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<int>, max_tokens, {}, between(2, INT32_MAX),
       "Caps the vocabulary, special tokens included, at the most frequent ones; null keeps all."),
      (std::optional<std::string>, standardize, "lower_and_strip_punctuation",
       one_of("lower_and_strip_punctuation", "lower", "strip_punctuation"),
       "How a text is cleaned before it is split; null leaves it as it is."),
      (std::optional<std::string>, split, "whitespace", one_of("whitespace", "character"),
       "How a text is cut into tokens; null makes the whole text one token."),
      (NGrams, ngrams, {}, "Makes tokens of runs of words: n for runs of 1 to n, or a list of lengths."),
      LAMINA_OUTPUT_MODE_OPTION,
      (std::optional<int>, output_sequence_length, {}, positive,
       "Pads or cuts each text to this many tokens, when output_mode is int."),
      (bool, pad_to_max_tokens, false, "Makes a vector output max_tokens wide, whatever the vocabulary's size."),
      (GivenList<std::string>, vocabulary, {}, "The known tokens; without them the layer adapts to the data."),
      (GivenList<double>, idf_weights, {}, "A weight for each token of a given vocabulary, for tf_idf."),
      (std::optional<int>, vocabulary_size, {}, "Follows from the vocabulary; Keras's files hold it."))
  static Config unsupported();
};
/// Splits each text into tokens. It gives their numbers as (batch, tokens), or their counts as (batch, vocabulary).
struct TextVectorization : Layer {
  explicit TextVectorization(TextVectorizationOptions options = {});
  void adapt(const std::vector<std::string>& texts) const;
  /// The known tokens, with those for padding and for unknown words in front.
  std::vector<std::string> vocabulary() const;
  /// The token numbers that the layer is called on: int32, (texts, tokens).
  Tensor ids(const std::vector<std::string>& texts) const;
};

struct StringLookupOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<int>, max_tokens, {}, between(2, INT32_MAX),
       "Caps the vocabulary, special tokens included, at the most frequent ones; null keeps all."),
      (int, num_oov_indices, 1, between(0, 1), "How many numbers stand for unknown tokens."),
      (std::optional<std::string>, mask_token, {}, "The token for padding, numbered 0; null reserves none."),
      (std::string, oov_token, "[UNK]", "The vocabulary's entry for unknown tokens."),
      (GivenList<std::string>, vocabulary, {}, "The known tokens; without them the layer adapts to the data."),
      (GivenList<double>, idf_weights, {}, "A weight for each token of a given vocabulary, for tf_idf."),
      LAMINA_OUTPUT_MODE_OPTION,
      (bool, pad_to_max_tokens, false, "Makes a vector output max_tokens wide, whatever the vocabulary's size."),
      (std::optional<int>, vocabulary_size, {}, "Follows from the vocabulary; Keras's files hold it."))
  static Config unsupported();
};
/// Gives each whole string its number in a vocabulary, as (batch, 1), or encodes it as (batch, vocabulary).
struct StringLookup : Layer {
  explicit StringLookup(StringLookupOptions options = {});
  void adapt(const std::vector<std::string>& strings) const;
  std::vector<std::string> vocabulary() const;
  /// The token numbers that the layer is called on: int32, (strings, 1).
  Tensor ids(const std::vector<std::string>& strings) const;
};

struct IntegerLookupOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<int>, max_tokens, {}, between(2, INT32_MAX),
       "Caps the vocabulary, special tokens included, at the most frequent ones; null keeps all."),
      (int, num_oov_indices, 1, between(0, 1 << 20), "How many numbers stand for unknown tokens."),
      (std::optional<int64_t>, mask_token, {}, "The token for padding, numbered 0; null reserves none."),
      (int64_t, oov_token, -1, "The vocabulary's entry for unknown tokens."),
      (GivenList<int64_t>, vocabulary, {}, "The known tokens; without them the layer adapts to the data."),
      (GivenList<double>, idf_weights, {}, "A weight for each token of a given vocabulary, for tf_idf."),
      (bool, invert, false, "Maps numbers back to the integers that they stand for."),  //
      LAMINA_OUTPUT_MODE_OPTION,
      (bool, pad_to_max_tokens, false, "Makes a vector output max_tokens wide, whatever the vocabulary's size."),
      (std::optional<int>, vocabulary_size, {}, "Follows from the vocabulary; Keras's files hold it."))
  static Config unsupported();
};
/// Gives each integer its number in a vocabulary, which keeps the shape, or encodes it along a last axis as long as the
/// vocabulary. It is called on the integers themselves.
struct IntegerLookup : Layer {
  explicit IntegerLookup(IntegerLookupOptions options = {});
  void adapt(const Tensor& integers) const;
  Ints vocabulary() const;
};

/// The texts as this input of the model takes them: the `ids` of the TextVectorization or StringLookup that reads it.
Tensor text_ids(const Network& model, const std::vector<std::string>& texts, size_t input = 0);

}  // namespace lamina
