#include "tokenizers/steps.h"

#include <array>

#include "text/text.h"
#include "tokenizers/characters.h"

namespace lamina::io {
namespace {

/// Each step goes over the whole text. Published tokenizers have at most a handful.
constexpr size_t most_steps = 16;

Normalizer dropping(const icu::UnicodeSet& set) {
  return [&set](std::string_view text) {
    std::string kept;
    for_each_character(text, [&](UChar32 code) {
      if (!set.contains(code)) append_character(kept, code);
    });
    return kept;
  };
}

void add_bert_normalizer(std::vector<Normalizer>& normalizers, const Config& step) {
  const CharacterSets& sets = character_sets();
  const bool cleans = flag_in(step, "clean_text", true), parts_chinese = flag_in(step, "handle_chinese_chars", true),
             lowers = flag_in(step, "lowercase", true);
  normalizers.emplace_back([&sets, cleans, parts_chinese](std::string_view text) {
    std::string result;
    for_each_character(text, [&](UChar32 code) {
      if (cleans && sets.control.contains(code)) return;
      const bool stands_alone = parts_chinese && sets.chinese.contains(code);
      if (stands_alone) result += ' ';
      append_character(result, cleans && sets.space.contains(code) ? ' ' : code);
      if (stands_alone) result += ' ';
    });
    return result;
  });
  if (flag_in(step, "strip_accents", lowers)) {
    normalizers.emplace_back([](std::string_view text) { return decomposed_form(text, false); });
    normalizers.push_back(dropping(sets.accent));
  }
  if (lowers) normalizers.emplace_back(lower_cased);
}

Normalizer stripping(bool left, bool right) {
  return [left, right](std::string_view text) {
    if (left) text.remove_prefix(leading(character_sets().space, text));
    if (right) text.remove_suffix(trailing(character_sets().space, text));
    return std::string(text);
  };
}

/// Cuts a text at the lengths that `first_word` gives, none of which may be 0.
template <class FirstWord>
PreTokenizer cutting(FirstWord first_word, bool drops_spaces) {
  return [first_word, drops_spaces](std::string_view text, const WordSink& sink) {
    while (true) {
      if (drops_spaces) text.remove_prefix(leading(character_sets().space, text));
      if (text.empty()) return;
      const size_t size = first_word(text);
      sink(text.substr(0, size));
      text.remove_prefix(size);
    }
  };
}

size_t bytes_before(const icu::UnicodeSet& set, std::string_view text) {
  return set.spanUTF8(text.data(), static_cast<int32_t>(text.size()), USET_SPAN_NOT_CONTAINED);
}

/// The set's characters are words, each by itself or in runs, and so is what lies between them.
PreTokenizer isolating(const icu::UnicodeSet& set, bool keeps_runs) {
  return cutting(
      [&set, keeps_runs](std::string_view text) {
        if (const size_t others = bytes_before(set, text); others > 0) return others;
        return keeps_runs ? leading(set, text) : first_character(text).size;
      },
      false);
}

PreTokenizer at_spaces() {
  return cutting([](std::string_view text) { return bytes_before(character_sets().space, text); }, true);
}

/// The pattern \w+|[^\w\s]+
size_t first_word_or_signs(std::string_view text) {
  const size_t word = leading(character_sets().word, text);
  return word > 0 ? word : leading(character_sets().no_word, text);
}

/// GPT-2's pattern: 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
size_t first_gpt2_word(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  const CharacterSets& sets = character_sets();
  const size_t blank = text.starts_with(' ') ? 1 : 0;
  for (const icu::UnicodeSet* set : {&sets.letter, &sets.number, &sets.no_letter_or_number}) {
    if (const size_t run = leading(*set, text.substr(blank)); run > 0) return blank + run;
  }
  const size_t spaces = leading(sets.space, text);
  size_t last = spaces - 1;
  while (U8_IS_TRAIL(text[last])) --last;
  return spaces == text.size() || last == 0 ? spaces : last;
}

/// Spells each byte as a visible character: as itself if it is one in Latin-1, and else as the next from U+0100 on.
void spell_bytes(std::string_view word, const WordSink& sink) {
  static constexpr auto characters = [] {
    std::array<UChar32, 256> all{};
    for (UChar32 byte = 0, next = 0x100; byte < 256; ++byte)
      all[byte] = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : next++;
    return all;
  }();
  std::string spelled;
  for (const char byte : word) append_character(spelled, characters[static_cast<uint8_t>(byte)]);
  sink(spelled);
}

void add_pre_tokenizer(std::vector<PreTokenizer>& steps, const Config& step, bool is_last) {
  const CharacterSets& sets = character_sets();
  const std::string& type = step.at("type").as_text();
  if (type == "BertPreTokenizer") {
    steps.insert(steps.end(), {at_spaces(), isolating(sets.punctuation, false)});
  } else if (type == "WhitespaceSplit") {
    steps.push_back(at_spaces());
  } else if (type == "Whitespace") {
    steps.push_back(cutting(first_word_or_signs, true));
  } else if (type == "Digits") {
    steps.push_back(isolating(sets.digit, !flag_in(step, "individual_digits", false)));
  } else if (type == "Punctuation") {
    const std::string behavior = entry_in(step, "behavior", "Isolated").as_text();
    require(behavior == "Isolated" || behavior == "Contiguous",
            "lamina lacks the Punctuation behavior {}. It has Isolated and Contiguous.", excerpt(behavior));
    steps.push_back(isolating(sets.punctuation, behavior == "Contiguous"));
  } else if (type == "ByteLevel") {
    require(is_last, "ByteLevel must be the last pre-tokenizer.");
    if (flag_in(step, "add_prefix_space", true)) {
      steps.emplace_back([](std::string_view text, const WordSink& sink) {
        text.starts_with(' ') ? sink(text) : sink(" " + std::string(text));
      });
    }
    if (flag_in(step, "use_regex", true)) steps.push_back(cutting(first_gpt2_word, false));
    steps.emplace_back(spell_bytes);
  } else {
    refuse(
        "lamina lacks the pre-tokenizer {}. It has BertPreTokenizer, ByteLevel, Digits, Punctuation, Whitespace and "
        "WhitespaceSplit.",
        excerpt(type));
  }
}

}  // namespace

std::vector<const Config*> steps_in(const Config& description, std::string_view key) {
  if (description.is_null()) return {};
  if (description.at("type").as_text() != "Sequence") return {&description};
  std::vector<const Config*> steps;
  for (const Config& item : description.at(key).items()) {
    for (const Config* step : steps_in(item, key)) steps.push_back(step);
    require(steps.size() <= most_steps, "it has more '{}' than the limit of {}.", key, most_steps);
  }
  return steps;
}

std::vector<Normalizer> normalizers_from(const Config& description) {
  std::vector<Normalizer> normalizers;
  for (const Config* step : steps_in(description, "normalizers")) {
    const std::string& type = step->at("type").as_text();
    if (type == "BertNormalizer") {
      add_bert_normalizer(normalizers, *step);
    } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      normalizers.emplace_back(
          [form = type.back() == 'C' ? composed_form : decomposed_form,
           is_compatibility = type[2] == 'K'](std::string_view text) { return form(text, is_compatibility); });
    } else if (type == "Lowercase") {
      normalizers.emplace_back(lower_cased);
    } else if (type == "StripAccents") {
      normalizers.push_back(dropping(character_sets().mark));
    } else if (type == "Strip") {
      normalizers.push_back(stripping(flag_in(*step, "strip_left", true), flag_in(*step, "strip_right", true)));
    } else {
      refuse(
          "lamina lacks the normalizer {}. It has BertNormalizer, Lowercase, NFC, NFD, NFKC, NFKD, Strip and "
          "StripAccents.",
          excerpt(type));
    }
  }
  return normalizers;
}

PreTokenizer pre_tokenizer_from(const Config& description) {
  std::vector<PreTokenizer> steps;
  const std::vector<const Config*> described = steps_in(description, "pretokenizers");
  for (size_t i = 0; i < described.size(); ++i) add_pre_tokenizer(steps, *described[i], i + 1 == described.size());
  return [steps = std::move(steps)](std::string_view text, const WordSink& sink) {
    // Each step cuts the words of the one before it.
    std::vector<WordSink> sinks(steps.size() + 1, sink);
    for (size_t i = 0; i < steps.size(); ++i)
      sinks[i] = [&step = steps[i], &next = sinks[i + 1]](std::string_view word) { step(word, next); };
    sinks[0](text);
  };
}

}  // namespace lamina::io
