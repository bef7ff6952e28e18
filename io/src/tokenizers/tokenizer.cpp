#include "tokenizers/tokenizer.h"

#include <algorithm>

#include "tokenizers/added_tokens.h"
#include "tokenizers/characters.h"
#include "tokenizers/decoder.h"
#include "tokenizers/description.h"
#include "tokenizers/steps.h"
#include "tokenizers/subwords.h"
#include "tokenizers/templates.h"

namespace lamina::io {
namespace {

/// ICU counts in int32, and normalizing can make a text eleven times as long.
constexpr size_t longest_tokenized_text = size_t{64} << 20;

/// What each text of a pair keeps of `room` tokens: the longer one is cut first, and it gets an odd token.
std::pair<size_t, size_t> shares_of(size_t room, size_t first, size_t second) {
  const size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

}  // namespace

struct Tokenizer::Parts {
  std::vector<Normalizer> normalizers, continuing_normalizers;
  /// Those that are found before normalizing, and after it.
  AddedTokens raw_tokens, normalized_tokens;
  PreTokenizer first_pre_tokenizer, continuing_pre_tokenizer, pre_tokenizer;
  /// It comes before `subwords`, which takes the vocabulary.
  TokenDecoder decoder;
  SubwordModel subwords;
  TokenTemplates templates;
  int32_t id_count, pad_id;
  std::optional<int32_t> begin_id, end_id;
  int max_length;
  bool truncates_left;

  Parts(TokenizerDescription& description, const TokenizerSource& source)
      : normalizers(normalizers_from(description.normalizer, false)),
        continuing_normalizers(normalizers_from(description.normalizer, true)),
        first_pre_tokenizer(pre_tokenizer_from(description.pre_tokenizer, TextPart::first)),
        continuing_pre_tokenizer(pre_tokenizer_from(description.pre_tokenizer, TextPart::continuing)),
        pre_tokenizer(pre_tokenizer_from(description.pre_tokenizer, TextPart::later)),
        decoder(description),
        subwords(subword_model_from(description)),
        templates(templates_from(description.post_processor)),
        id_count(description.id_count),
        pad_id(description.pad_id),
        begin_id(description.begin_id),
        end_id(description.end_id),
        max_length(source.max_length.value_or(std::min(description.max_length, source.most_tokens))),
        truncates_left(description.truncates_left) {
    if (source.lower_case) {
      for (auto* each : {&normalizers, &continuing_normalizers}) each->emplace(each->begin(), lower_cased);
    }
    for (const AddedToken& token : description.added_tokens) {
      if (token.is_special && description.splits_special_tokens) continue;
      token.is_normalized ? normalized_tokens.add(normalized(token.content), token)
                          : raw_tokens.add(token.content, token);
    }
    for (const TokenTemplate* each : {&templates.single, &templates.pair})
      id_count = std::max(id_count, std::ranges::max(each->ids) + 1);
  }

  std::string normalized(std::string_view text, bool continues = false) const {
    std::string result(text);
    for (const Normalizer& normalizer : continues ? continuing_normalizers : normalizers) result = normalizer(result);
    return result;
  }

  /// Words that begin after the first `enough` tokens are left out.
  TokenIds ids_of(std::string_view text, size_t enough, bool continues = false) const {
    require(text.size() <= longest_tokenized_text, "a text is larger than the limit of {} MiB.",
            longest_tokenized_text >> 20);
    std::string valid;
    for_each_character(text, [&](UChar32 code) { append_character(valid, code); });
    TokenIds ids;
    const WordSink add_word = [&](std::string_view word) {
      if (ids.size() < enough) subwords(word, ids);
    };
    const PreTokenizer& first = continues ? continuing_pre_tokenizer : first_pre_tokenizer;
    raw_tokens.split(valid, ids, [&](std::string_view raw) {
      normalized_tokens.split(normalized(raw, continues && ids.empty()), ids,
                              [&](std::string_view words) { (ids.empty() ? first : pre_tokenizer)(words, add_word); });
    });
    return ids;
  }

  void truncate(TokenIds& ids, size_t length) const {
    if (ids.size() <= length) return;
    if (truncates_left) std::copy(ids.end() - static_cast<ptrdiff_t>(length), ids.end(), ids.begin());
    ids.resize(length);
  }
};

Tokenizer::Tokenizer(TokenizerSource source, const std::string& origin) : source_(std::move(source)) {
  TokenizerDescription description = describe_tokenizer(source_, origin);
  parts_ = located(description.where, [&] { return std::make_unique<const Parts>(description, source_); });
  require(max_length() <= source_.most_tokens, "'max_length' is {}, but the model has positions for only {} tokens.",
          max_length(), source_.most_tokens);
  require(max_length() > parts_->templates.single.special_count(),
          "'max_length' is {}, which leaves no room beside the {} special tokens.", max_length(),
          parts_->templates.single.special_count());
}

Tokenizer::~Tokenizer() = default;

int32_t Tokenizer::id_count() const { return parts_->id_count; }
int32_t Tokenizer::pad_id() const { return parts_->pad_id; }
std::optional<int32_t> Tokenizer::separator_id() const { return parts_->templates.separator(); }
int Tokenizer::max_length() const { return parts_->max_length; }

std::vector<int32_t> Tokenizer::encode(std::string_view text, std::optional<std::string_view> second,
                                       bool marks_separators) const {
  const TokenTemplate& form = second ? parts_->templates.pair : parts_->templates.single;
  require(!second || max_length() >= form.special_count() + 2,
          "'max_length' is {}, which leaves no room for a pair of texts beside the {} special tokens.", max_length(),
          form.special_count());
  const size_t room = max_length() - form.special_count();
  // A pair's shares depend on which text is the longer.
  const size_t enough = second || parts_->truncates_left ? SIZE_MAX : room;
  TokenIds first_ids = parts_->ids_of(text, enough), second_ids = parts_->ids_of(second.value_or(""), enough);
  const auto [first_share, second_share] = shares_of(room, first_ids.size(), second_ids.size());
  parts_->truncate(first_ids, first_share);
  parts_->truncate(second_ids, second_share);
  if (const std::optional<int32_t> separator = marks_separators ? separator_id() : std::nullopt)
    std::ranges::replace(first_ids, *separator, marked_id(*separator));
  return form.filled(first_ids, second_ids);
}

std::vector<int32_t> Tokenizer::encode_uncut(std::string_view text, bool with_template) const {
  // A text with the template is a start, which stays open for more. One without goes on from another.
  TokenIds ids = parts_->ids_of(text, SIZE_MAX, !with_template);
  const TokenIds& form = parts_->templates.single.ids;
  if (with_template) ids.insert(ids.begin(), form.begin(), std::ranges::find(form, TokenTemplate::first_text));
  return ids;
}

std::optional<int32_t> Tokenizer::begin_id() const { return source_.begin_id ? source_.begin_id : parts_->begin_id; }

std::vector<int32_t> Tokenizer::end_ids() const {
  return source_.end_ids.empty() && parts_->end_id ? TokenIds(1, *parts_->end_id) : source_.end_ids;
}

std::string Tokenizer::bytes_of(int32_t id, bool begins_text) const {
  return parts_->decoder.bytes_of(id, begins_text);
}

}  // namespace lamina::io
