#include "tokenizers/steps.h"

#include <algorithm>

#include "text/ascii.h"
#include "text/text.h"
#include "tokenizers/characters.h"

namespace lamina::io {
namespace {

/// Each step goes over the whole text. Published tokenizers have at most a handful.
constexpr size_t most_steps = 16;
/// Replacements can multiply a text's length at each step.
constexpr size_t longest_replaced_text = size_t{256} << 20;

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

/// The pattern \s+(?!\S)|\s+, which leaves the last of several spaces to the next word.
size_t spaces_of_no_word(std::string_view text) {
  const size_t spaces = leading(character_sets().space, text);
  size_t last = spaces - 1;
  while (U8_IS_TRAIL(text[last])) --last;
  return spaces == text.size() || last == 0 ? spaces : last;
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
  return spaces_of_no_word(text);
}

/// Qwen's pattern differs only in taking one digit at a time.
constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

size_t first_llama3_word(std::string_view text, int most_digits) {
  // A long s is an s to a pattern that ignores case.
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'\u017F"}) {
    if (text[0] == '\'' && lower_case(std::string(text.substr(0, ending.size()))) == ending) return ending.size();
  }
  const CharacterSets& sets = character_sets();
  if (sets.number.contains(first_character(text).code)) {
    size_t size = 0;
    for (int i = 0;
         i < most_digits && size < text.size() && sets.number.contains(first_character(text.substr(size)).code); ++i)
      size += first_character(text.substr(size)).size;
    return size;
  }
  const size_t first = first_character(text).size;
  if (sets.letter.contains(first_character(text).code)) return leading(sets.letter, text);
  if (text[0] != '\r' && text[0] != '\n') {
    if (const size_t letters = leading(sets.letter, text.substr(first)); letters > 0) return first + letters;
  }
  const size_t blank = text.starts_with(' ') ? 1 : 0;
  if (const size_t signs = leading(sets.no_letter_or_number, text.substr(blank)); signs > 0)
    return std::min(text.find_first_not_of("\r\n", blank + signs), text.size());
  const size_t last_break = text.substr(0, leading(sets.space, text)).find_last_of("\r\n");
  return last_break != text.npos ? last_break + 1 : spaces_of_no_word(text);
}

PreTokenizer splitting(const Config& step) {
  const std::string pattern = entry_in(step.at("pattern"), "Regex", "").as_text();
  const bool is_qwen = pattern == replaced(llama3_pattern, "{1,3}", "");
  require((is_qwen || pattern == llama3_pattern) && entry_in(step, "behavior") == Config("Isolated") &&
              !flag_in(step, "invert", false),
          "lamina has the pre-tokenizer 'Split' only with the pattern and the options of Llama 3 or Qwen.");
  return cutting([is_qwen](std::string_view text) { return first_llama3_word(text, is_qwen ? 1 : 3); }, false);
}

void add_metaspace(std::vector<PreTokenizer>& steps, const Config& step, TextPart part) {
  const Metaspace metaspace(step);
  require(steps.empty() || metaspace.marks_first == metaspace.marks_others,
          "Metaspace with the prepend_scheme 'first' must be the first pre-tokenizer.");
  const bool marks =
      part == TextPart::first ? metaspace.marks_first : part == TextPart::later && metaspace.marks_others;
  steps.emplace_back([mark = metaspace.mark, marks](std::string_view text, const WordSink& sink) {
    const std::string marked = replaced(text, " ", mark);
    sink(marks && !marked.starts_with(mark) ? mark + marked : marked);
  });
  if (!flag_in(step, "split", true)) return;
  steps.push_back(cutting(
      [mark = metaspace.mark](std::string_view text) { return std::min(text.find(mark, 1), text.size()); }, false));
}

void spell_bytes(std::string_view word, const WordSink& sink) {
  std::string spelled;
  for (const char byte : word) append_character(spelled, byte_characters[static_cast<uint8_t>(byte)]);
  sink(spelled);
}

void add_pre_tokenizer(std::vector<PreTokenizer>& steps, const Config& step, bool is_last, TextPart part) {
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
  } else if (type == "Metaspace") {
    add_metaspace(steps, step, part);
  } else if (type == "Split") {
    steps.push_back(splitting(step));
  } else if (type == "ByteLevel") {
    require(is_last, "ByteLevel must be the last pre-tokenizer.");
    if (flag_in(step, "add_prefix_space", true)) {
      steps.emplace_back([part](std::string_view text, const WordSink& sink) {
        part == TextPart::continuing || text.starts_with(' ') ? sink(text) : sink(" " + std::string(text));
      });
    }
    if (flag_in(step, "use_regex", true)) steps.push_back(cutting(first_gpt2_word, false));
    steps.emplace_back(spell_bytes);
  } else {
    refuse(
        "lamina lacks the pre-tokenizer {}. It has BertPreTokenizer, ByteLevel, Digits, Metaspace, Punctuation, "
        "Split, Whitespace and WhitespaceSplit.",
        excerpt(type));
  }
}

/// Any part gets as many steps.
std::vector<PreTokenizer> pre_tokenizer_steps(const Config& description, TextPart part) {
  std::vector<PreTokenizer> steps;
  const std::vector<const Config*> described = steps_in(description, "pretokenizers");
  for (size_t i = 0; i < described.size(); ++i)
    add_pre_tokenizer(steps, *described[i], i + 1 == described.size(), part);
  return steps;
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

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t place = text.find(from); place != text.npos; place = text.find(from)) {
    result.append(text.substr(0, place)).append(to);
    text.remove_prefix(place + from.size());
    require(result.size() <= longest_replaced_text, "the tokenizer makes a text larger than the limit of {} MiB.",
            longest_replaced_text >> 20);
  }
  return result.append(text);
}

Normalizer replacing(const Config& step) {
  const std::string from = entry_in(step.at("pattern"), "String", "").as_text();
  require(!from.empty(), "lamina has the step 'Replace' only for a plain text, not for a regular expression.");
  return [from, to = step.at("content").as_text()](std::string_view text) { return replaced(text, from, to); };
}

Metaspace::Metaspace(const Config& step) : mark(entry_in(step, "replacement", "\u2581").as_text()) {
  require(!mark.empty() && first_character(mark).size == mark.size(),
          "Metaspace's 'replacement' is one character, got {}.", excerpt(mark));
  // Older files have only `add_prefix_space`.
  const std::string scheme =
      flag_in(step, "add_prefix_space", true) ? entry_in(step, "prepend_scheme", "always").as_text() : "never";
  require(is_one_of(scheme, {"always", "first", "never"}),
          "Metaspace's 'prepend_scheme' is always, first or never, got {}.", excerpt(scheme));
  marks_first = scheme != "never";
  marks_others = scheme == "always";
}

std::vector<Normalizer> normalizers_from(const Config& description, bool continues) {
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
    } else if (type == "Prepend") {
      normalizers.emplace_back([prefix = continues ? std::string() : step->at("prepend").as_text()](
                                   std::string_view text) { return text.empty() ? "" : prefix + std::string(text); });
    } else if (type == "Replace") {
      normalizers.push_back(replacing(*step));
    } else if (type == "StripAccents") {
      normalizers.push_back(dropping(character_sets().mark));
    } else if (type == "Strip") {
      normalizers.push_back(
          stripping(!continues && flag_in(*step, "strip_left", true), flag_in(*step, "strip_right", true)));
    } else {
      refuse(
          "lamina lacks the normalizer {}. It has BertNormalizer, Lowercase, NFC, NFD, NFKC, NFKD, Prepend, Replace, "
          "Strip and StripAccents.",
          excerpt(type));
    }
  }
  return normalizers;
}

PreTokenizer pre_tokenizer_from(const Config& description, TextPart part) {
  return [steps = pre_tokenizer_steps(description, part == TextPart::continuing ? TextPart::later : part),
          at_start = pre_tokenizer_steps(description, part)](std::string_view text, const WordSink& sink) {
    // Each step cuts the words of the one before it. Until a step adds a mark, they are views of the text.
    std::vector<WordSink> sinks(steps.size() + 1, sink);
    for (size_t i = 0; i < steps.size(); ++i) {
      sinks[i] = [&, i](std::string_view word) {
        (word.data() == text.data() ? at_start : steps)[i](word, sinks[i + 1]);
      };
    }
    sinks[0](text);
  };
}

}  // namespace lamina::io
