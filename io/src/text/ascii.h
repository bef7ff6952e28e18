#pragma once

// Words of file formats. Unlike <cctype>, none of this depends on the host program's locale.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace lamina::io {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

inline std::string lower_case(std::string text) {
  for (char& c : text) c = to_lower(c);
  return text;
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace lamina::io
