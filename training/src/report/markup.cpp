#include "report/markup.h"

#include <lamina/graph/text.h>

#include <array>
#include <bit>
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
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {replacement, 1};
  char32_t code = lead & (0x7fU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return {replacement, 1};
    code = code << 6U | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> least_by_length = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_valid = code >= least_by_length.at(bytes) && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return is_valid ? Character{code, bytes} : Character{replacement, 1};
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

std::string percent(int64_t part, int64_t whole) {
  if (whole == 0) return "–";
  const int64_t tenths = std::llround(1000 * static_cast<double>(part) / static_cast<double>(whole));
  return format_text("{}.{}%", tenths / 10, tenths % 10);
}

}  // namespace lamina::detail
