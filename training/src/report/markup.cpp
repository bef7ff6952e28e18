#include "report/markup.h"

#include <fmt/format.h>
#include <lamina/graph/text.h>
#include <unicode/utf8.h>

#include <array>
#include <charconv>
#include <cmath>

namespace lamina::detail {
namespace {

constexpr char32_t replacement = 0xfffd;

struct Character {
  char32_t code;
  size_t bytes;
};

/// A byte that starts no valid UTF-8 counts as one U+FFFD.
Character first_of(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  size_t end = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, end, text.size(), code);
  return code < 0 ? Character{replacement, 1} : Character{static_cast<char32_t>(code), end};
}

bool is_shown(char32_t code) {
  const bool is_control = (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0);
  const bool sets_direction = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !is_control && !sets_direction && (code < replacement || code > 0xffff);
}

/// East Asian scripts and emoji take two. Too wide a guess only leaves room.
int columns_of(char32_t code) { return code >= 0x2e80 && code != replacement ? 2 : 1; }

}  // namespace

std::string escaped(std::string_view text) {
  std::string markup;
  while (!text.empty()) {
    const auto [code, bytes] = first_of(text);
    switch (code) {
      case '&': markup += "&amp;"; break;
      case '<': markup += "&lt;"; break;
      case '>': markup += "&gt;"; break;
      case '"': markup += "&quot;"; break;
      case '\'': markup += "&#39;"; break;
      default: markup += is_shown(code) ? text.substr(0, bytes) : "\ufffd";
    }
    text.remove_prefix(bytes);
  }
  return markup;
}

std::string printable(std::string_view name) {
  std::string text;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    text += code < ' ' || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return text;
}

int columns_of(std::string_view text) {
  int columns = 0;
  for (; !text.empty(); text.remove_prefix(first_of(text).bytes)) columns += columns_of(first_of(text).code);
  return columns;
}

std::string shortened(std::string_view text, int most_columns) {
  if (columns_of(text) <= most_columns) return std::string(text);
  size_t end = 0;
  for (int left = most_columns - 1;;) {
    const auto [code, bytes] = first_of(text.substr(end));
    left -= columns_of(code);
    if (left < 0) return std::string(text.substr(0, end)) + "…";
    end += bytes;
  }
}

std::string grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = static_cast<int>(digits.size()) - 3; at > 0; at -= 3) digits.insert(digits.begin() + at, ',');
  return digits;
}

std::string counted(int64_t count, std::string_view noun) {
  return format_text("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string with_digits(double number, int digits) {
  if (std::isnan(number)) return "NaN";
  std::array<char, 32> text = {};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::general, digits).ptr};
}

std::string in_short(double number) {
  const double size = std::abs(number);
  return size >= 9999.5 && size < 1e15 ? (number < 0 ? "-" : "") + grouped(std::llround(size)) : with_digits(number);
}

std::string percent(int64_t part, int64_t whole) {
  if (whole == 0) return "–";
  const int64_t tenths = std::llround(1000 * static_cast<double>(part) / static_cast<double>(whole));
  return format_text("{}.{}%", tenths / 10, tenths % 10);
}

}  // namespace lamina::detail
