// TextVectorization and StringLookup.

#include <lamina/graph/internal/ir.h>

#include "built_in/built_in.h"
#include "built_in/lookup/lookup_body.h"
#include "core/adaptation.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

using Texts = std::vector<std::string>;

constexpr int64_t longest_ngram = 100;

// TensorFlow knows only ASCII's letters, punctuation and spaces here.
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_punctuation(char c) {
  return (c >= '!' && c <= '/') || (c >= ':' && c <= '@') || (c >= '[' && c <= '`') || (c >= '{' && c <= '~');
}
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

std::string standardized(std::string text, const std::optional<std::string>& how) {
  if (how && how->starts_with("lower")) {
    for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  if (how && how->ends_with("punctuation")) std::erase_if(text, is_punctuation);
  return text;
}

Texts pieces_of(const std::string& text, const std::optional<std::string>& split) {
  if (!split) return {text};
  const bool at_spaces = *split == "whitespace";
  Texts pieces;
  for (auto start = text.begin(); start != text.end();) {
    const auto end = at_spaces ? std::find_if(start, text.end(), is_space)
                               : std::find_if_not(start + 1, text.end(), continues_character);
    if (end != start) pieces.emplace_back(start, end);
    start = end != start ? end : start + 1;
  }
  return pieces;
}

Texts ngrams_of(const Texts& pieces, const Ints& lengths) {
  Texts runs;
  for (const int64_t length : lengths) {
    for (int64_t first = 0; first + length <= std::ssize(pieces); ++first) {
      std::string& run = runs.emplace_back(pieces[first]);
      for (int64_t i = 1; i < length; ++i) run.append(" ").append(pieces[first + i]);
    }
  }
  return runs;
}

Tensor numbers_in(const Tensor& x) { return ops::cast(x, DType::int32); }

struct TextVectorizationBody : detail::LookupBody<TextVectorizationOptions, std::string>, detail::TextReader {
  static constexpr auto class_name = "TextVectorization";
  static constexpr bool splits_text = true;

  void set_up() override {
    set_up_vocabulary(1, "", "[UNK]");
    require(gives_numbers() || !options.output_sequence_length,
            "'output_sequence_length' needs the 'output_mode' 'int'.");
    require(options.output_mode != "one_hot" || !options.split,
            "the 'output_mode' 'one_hot' needs `split: null`. For the words of a text, use 'multi_hot'.");
    for (const int64_t length : options.ngrams.lengths)
      require(length > 0 && length <= longest_ngram, "'ngrams' must be from 1 to {}, got {}.", longest_ngram, length);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Dim length = options.output_sequence_length ? Dim(*options.output_sequence_length)
                                                      : (options.output_mode == "one_hot" ? Dim(1) : unknown);
    require(x.rank() == 2 && compatible(x.shape()[1], length),
            "it takes the token numbers that its `ids` makes of texts, of shape {}; got {}.", Shape{unknown, length},
            x.shape());
    return encoded(length.known() ? ops::reshape(numbers_in(x), {x.shape()[0], length}) : numbers_in(x));
  }

  bool lacks_vocabulary() const override { return vocabulary.empty(); }
  int32_t number_count() const override { return vocabulary.size(); }
  int32_t padding_number() const override { return vocabulary.mask_number(); }
  bool has_open_length() const override { return !options.output_sequence_length && options.output_mode != "one_hot"; }
  void fix_length(int length) override {
    if (gives_numbers()) options.output_sequence_length = length;
  }

  void adapt(const Texts& texts) override {
    start_vocabulary();
    for (const std::string& text : texts) {
      vocabulary.next_document();
      for (const std::string& token : tokens_of(text)) vocabulary.count(token);
    }
    finish_vocabulary();
  }

  Tensor ids(const Texts& texts) const override {
    require(!vocabulary.empty(), "TextVectorization '{}' has no vocabulary. Give it one, or let it adapt.",
            detail::state_of(*this).name);
    std::vector<int32_t> numbers;
    std::vector<size_t> starts = {0};
    size_t length = options.output_sequence_length.value_or(1);
    for (const std::string& text : texts) {
      Texts tokens = tokens_of(text);
      if (options.output_sequence_length && tokens.size() > length) tokens.resize(length);
      for (const std::string& token : tokens)
        numbers.push_back(vocabulary.number_of(token).value_or(vocabulary.first_unknown()));
      length = std::max(length, tokens.size());
      starts.push_back(numbers.size());
    }
    Tensor padded = detail::allocate_tensor({{texts.size(), length}, DType::int32});
    for (size_t row = 0; row < texts.size(); ++row) {
      int32_t* first = detail::elements_of<int32_t>(padded) + row * length;
      std::fill(std::copy(numbers.data() + starts[row], numbers.data() + starts[row + 1], first), first + length,
                vocabulary.mask_number());
    }
    return padded;
  }

 private:
  Texts tokens_of(const std::string& text) const {
    Texts pieces = pieces_of(standardized(text, options.standardize), options.split);
    if (!options.ngrams.lengths.empty()) pieces = ngrams_of(pieces, options.ngrams.lengths);
    return pieces;
  }
};

struct StringLookupBody : detail::LookupBody<StringLookupOptions, std::string>, detail::TextReader {
  static constexpr auto class_name = "StringLookup";

  void set_up() override { set_up_vocabulary(options.num_oov_indices, options.mask_token, options.oov_token); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return encoded(numbers_in(x)); }

  bool lacks_vocabulary() const override { return vocabulary.empty(); }
  int32_t number_count() const override { return vocabulary.size(); }
  int32_t padding_number() const override { return vocabulary.mask_number(); }

  void adapt(const Texts& strings) override {
    start_vocabulary();
    for (const std::string& token : strings) {
      vocabulary.next_document();
      vocabulary.count(token);
    }
    finish_vocabulary();
  }

  Tensor ids(const Texts& strings) const override {
    require(!vocabulary.empty(), "StringLookup '{}' has no vocabulary. Give it one, or let it adapt.",
            detail::state_of(*this).name);
    std::vector<int32_t> numbers;
    for (const std::string& token : strings) {
      const std::optional<int32_t> number = vocabulary.number_of(token);
      require(number || options.num_oov_indices > 0,
              "'{}' is not in the vocabulary of StringLookup '{}', whose 'num_oov_indices' is 0.", token,
              detail::state_of(*this).name);
      numbers.push_back(number.value_or(vocabulary.first_unknown()));
    }
    return tensor(numbers, {strings.size(), 1});
  }
};

template <class Body>
Body& body_as(const Layer& layer) {
  return static_cast<Body&>(layer.body());
}

}  // namespace

NGrams::NGrams(int longest) {
  require(longest > 0 && longest <= longest_ngram, "'ngrams' must be from 1 to {}, got {}.", longest_ngram, longest);
  for (int length = 1; length <= longest; ++length) lengths.push_back(length);
}

NGrams NGrams::from_config(const Config& config) {
  NGrams ngrams;
  if (config.is_list()) read_value(config, ngrams.lengths);
  if (config.is_list() || config.is_null()) return ngrams;
  int longest = 0;
  read_value(config, longest);
  return NGrams(longest);
}

Config NGrams::config() const { return lengths.empty() ? Config() : write_value(lengths); }

Config TextVectorizationOptions::unsupported() {
  return Config::map({{"sparse", false}, {"ragged", false}, {"encoding", "utf-8"}});
}

Config StringLookupOptions::unsupported() {
  return Config::map(
      {{"invert", false}, {"sparse", false}, {"encoding", "utf-8"}, {"oov_method", "floormod"}, {"salt", nullptr}});
}

TextVectorization::TextVectorization(TextVectorizationOptions options)
    : Layer(detail::make_built_in<TextVectorizationBody>(std::move(options))) {}
void TextVectorization::adapt(const Texts& texts) const { body_as<TextVectorizationBody>(*this).adapt(texts); }
Texts TextVectorization::vocabulary() const { return body_as<TextVectorizationBody>(*this).vocabulary.all(); }
Tensor TextVectorization::ids(const Texts& texts) const { return body_as<TextVectorizationBody>(*this).ids(texts); }

StringLookup::StringLookup(StringLookupOptions options)
    : Layer(detail::make_built_in<StringLookupBody>(std::move(options))) {}
void StringLookup::adapt(const Texts& strings) const { body_as<StringLookupBody>(*this).adapt(strings); }
Texts StringLookup::vocabulary() const { return body_as<StringLookupBody>(*this).vocabulary.all(); }
Tensor StringLookup::ids(const Texts& strings) const { return body_as<StringLookupBody>(*this).ids(strings); }

void detail::add_text_layers(Registry<Layer>& registry) {
  add_layers<StringLookupBody, TextVectorizationBody>(registry);
}

}  // namespace lamina
