#pragma once

// Unicode as the `tokenizers` package (0.23) sees it. Its tables come from several libraries, each at another version
// of Unicode, and a model knows only the ids that those give. So nothing here changes with the system's ICU.

#include <unicode/uniset.h>
#include <unicode/utf8.h>

#include <string>
#include <string_view>

namespace lamina::io {

struct CharacterSets {
  icu::UnicodeSet space;
  /// What BERT drops, what it takes as a word by itself, and what it strips as an accent.
  icu::UnicodeSet control, chinese, punctuation, accent;
  icu::UnicodeSet mark;
  /// \p{L}, \p{N} and \w in patterns, and what is neither of those nor a space.
  icu::UnicodeSet letter, number, word, no_letter_or_number, no_word;
  /// What the Digits pre-tokenizer splits off.
  icu::UnicodeSet digit;
  /// The characters that normalization knows, and those whose lower case ICU is asked for.
  icu::UnicodeSet normalized, cased;
};
const CharacterSets& character_sets();

struct Character {
  UChar32 code;
  size_t size;
};

/// The text must not be empty. Bytes that are not UTF-8 give U+FFFD.
inline Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  Character first{};
  U8_NEXT_OR_FFFD(bytes, first.size, text.size(), first.code);
  return first;
}

template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const Character first = first_character(text);
    visit(first.code);
    text.remove_prefix(first.size);
  }
}

void append_character(std::string& text, UChar32 code);

/// The bytes at the start, or at the end, of a text whose characters are all in the set.
size_t leading(const icu::UnicodeSet& set, std::string_view text);
size_t trailing(const icu::UnicodeSet& set, std::string_view text);

/// Lowers each character by itself, so a sigma at the end of a word is like any other.
std::string lower_cased(std::string_view text);
/// NFD and NFC, or with `is_compatibility` NFKD and NFKC.
std::string decomposed_form(std::string_view text, bool is_compatibility);
std::string composed_form(std::string_view text, bool is_compatibility);

}  // namespace lamina::io
