#include "tokenizers/characters.h"

#include <lamina/graph/error.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <vector>

namespace lamina::io {
namespace {

void check_icu(UErrorCode status) {
  if (U_FAILURE(status)) throw Error(format_text("ICU failed: {}.", u_errorName(status)));
}

icu::UnicodeSet set_of(const std::string& pattern) {
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet set(icu::UnicodeString::fromUTF8("[" + pattern + "]"), status);
  check_icu(status);
  return set;
}

/// The characters after each property are those that Unicode has since moved to another category, or that came after
/// version 15, which is the newest that Debian 12's ICU knows. tests/pretrained/token_ids.py sweeps all code points.
CharacterSets made_character_sets() {
  const std::string
      letter = R"([\p{L}&\p{Age=15.0}] \u1C89\u1C8A \uA7CB-\uA7CD \uA7DA-\uA7DC \x{105C0}-\x{105F3} \x{10D4A}-\x{10D65}
        \x{10D6F}-\x{10D85} \x{10EC2}-\x{10EC4} \x{11380}-\x{11389} \x{1138B}\x{1138E} \x{11390}-\x{113B5}
        \x{113B7}\x{113D1}\x{113D3} \x{11BC0}-\x{11BE0} \x{13460}-\x{143FA} \x{16100}-\x{1611D} \x{16D40}-\x{16D6C}
        \x{18CFF} \x{1E5D0}-\x{1E5ED} \x{1E5F0} \x{2EBF0}-\x{2EE5D})",
      new_digits = R"(\x{10D40}-\x{10D49} \x{116D0}-\x{116E3} \x{11BF0}-\x{11BF9} \x{16130}-\x{16139}
        \x{16D70}-\x{16D79} \x{1CCF0}-\x{1CCF9} \x{1E5F1}-\x{1E5FA})",
      number = R"([\p{N}&\p{Age=15.0}])" + new_digits,
      word = letter + new_digits + R"([[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]&\p{Age=15.0}] \u0897
        \x{10D69}-\x{10D6D} \x{10EFC} \x{113B8}-\x{113C0} \x{113C2}\x{113C5} \x{113C7}-\x{113CA} \x{113CC}-\x{113D2}
        \x{113E1}\x{113E2}\x{11F5A} \x{1611E}-\x{1612F} \x{1E5EE}\x{1E5EF})";
  CharacterSets sets = {
      .space = set_of(R"(\p{White_Space})"),
      .control = set_of(R"([[\p{Cc}\p{Cf}\p{Co}]&\p{Age=8.0}-[\u0009\u000A\u000D]] \uFFFD)"),
      .chinese = set_of(R"(\u3400-\u4DBF \u4E00-\u9FFF \uF900-\uFAFF \x{20000}-\x{2A6DF} \x{2A700}-\x{2B81F}
        \x{2B920}-\x{2CEAF} \x{2F800}-\x{2FA1F})"),
      .punctuation = set_of(R"([\p{P}&\p{Age=8.0}] [\p{S}&\p{ASCII}] \u166D\x{111C9})"),
      .accent = set_of(R"([\p{Mn}&\p{Age=8.0}-[\u1885\u1886\uA9BD\x{111C9}]] \u1734\x{1171E})"),
      .mark = set_of(R"([\p{M}&\p{Age=9.0}-[\x{111C9}]] \u1CF2\u1CF3)"),
      .letter = set_of(letter),
      .number = set_of(number),
      .word = set_of(word),
      .no_letter_or_number = set_of(R"(^\p{White_Space})" + letter + number),
      .no_word = set_of(R"(^\p{White_Space})" + word),
      .digit = set_of(number + R"(\x{11DE0}-\x{11DE9} \x{16FF4}-\x{16FF6})"),
      .normalized = set_of(R"(\p{Age=9.0})"),
      .cased = set_of(R"(\p{Age=15.0})")};
  return sets;
}

/// Capitals of Unicode 16 and 17.
UChar32 newer_lower_case(UChar32 code) {
  struct Range {
    UChar32 first, last, lower;
  };
  static constexpr Range ranges[] = {{0x1C89, 0x1C89, 0x1C8A},   {0xA7CB, 0xA7CB, 0x264},  {0xA7CC, 0xA7CC, 0xA7CD},
                                     {0xA7CE, 0xA7CE, 0xA7CF},   {0xA7D2, 0xA7D2, 0xA7D3}, {0xA7D4, 0xA7D4, 0xA7D5},
                                     {0xA7DA, 0xA7DA, 0xA7DB},   {0xA7DC, 0xA7DC, 0x19B},  {0x10D50, 0x10D65, 0x10D70},
                                     {0x16EA0, 0x16EB8, 0x16EBB}};
  for (const Range& range : ranges) {
    if (code >= range.first && code <= range.last) return code - range.first + range.lower;
  }
  return code;
}

const icu::Normalizer2& icu_normalizer(bool is_compatibility) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer =
      is_compatibility ? icu::Normalizer2::getNFKCInstance(status) : icu::Normalizer2::getNFCInstance(status);
  check_icu(status);
  return *normalizer;
}

}  // namespace

const CharacterSets& character_sets() {
  static CharacterSets sets = made_character_sets();
  // A frozen set is fast, and safe for threads.
  [[maybe_unused]] static const bool is_frozen = [] {
    for (icu::UnicodeSet* set : {&sets.space, &sets.control, &sets.chinese, &sets.punctuation, &sets.accent, &sets.mark,
                                 &sets.letter, &sets.number, &sets.word, &sets.no_letter_or_number, &sets.no_word,
                                 &sets.digit, &sets.normalized, &sets.cased})
      set->freeze();
    return true;
  }();
  return sets;
}

void append_character(std::string& text, UChar32 code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  uint8_t bytes[U8_MAX_LENGTH];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

size_t leading(const icu::UnicodeSet& set, std::string_view text) {
  return set.spanUTF8(text.data(), static_cast<int32_t>(text.size()), USET_SPAN_SIMPLE);
}

size_t trailing(const icu::UnicodeSet& set, std::string_view text) {
  return text.size() - set.spanBackUTF8(text.data(), static_cast<int32_t>(text.size()), USET_SPAN_SIMPLE);
}

std::string lower_cased(std::string_view text) {
  const icu::UnicodeSet& known = character_sets().cased;
  std::string lower;
  for_each_character(text, [&](UChar32 code) {
    append_character(lower, known.contains(code) ? u_tolower(code) : newer_lower_case(code));
    // İ is the one letter whose lower case is two characters.
    if (code == 0x130) append_character(lower, 0x307);
  });
  return lower;
}

std::string decomposed_form(std::string_view text, bool is_compatibility) {
  const icu::Normalizer2& normalizer = icu_normalizer(is_compatibility);
  const icu::UnicodeSet& known = character_sets().normalized;
  std::string result;
  // ICU's own normalize sorts a run of marks by insertion, which takes minutes for a megabyte of them.
  std::vector<std::pair<uint8_t, UChar32>> marks;
  const auto end_marks = [&] {
    if (marks.size() > 1) std::ranges::stable_sort(marks, {}, &std::pair<uint8_t, UChar32>::first);
    for (const auto& mark : marks) append_character(result, mark.second);
    marks.clear();
  };
  const auto add = [&](UChar32 code, uint8_t combining_class) {
    if (combining_class != 0) return marks.push_back({combining_class, code});
    end_marks();
    append_character(result, code);
  };
  icu::UnicodeString parts;
  for_each_character(text, [&](UChar32 code) {
    if (code < 0x80 || !known.contains(code)) return add(code, 0);
    if (!normalizer.getDecomposition(code, parts)) return add(code, normalizer.getCombiningClass(code));
    for (int32_t i = 0; i < parts.length(); i = parts.moveIndex32(i, 1))
      add(parts.char32At(i), normalizer.getCombiningClass(parts.char32At(i)));
  });
  end_marks();
  return result;
}

std::string composed_form(std::string_view text, bool is_compatibility) {
  std::string result;
  icu::StringByteSink sink(&result);
  UErrorCode status = U_ZERO_ERROR;
  icu::FilteredNormalizer2(icu_normalizer(false), character_sets().normalized)
      .normalizeUTF8(0, decomposed_form(text, is_compatibility), sink, nullptr, status);
  check_icu(status);
  return result;
}

}  // namespace lamina::io
