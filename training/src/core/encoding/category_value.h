#pragma once

#include <charconv>
#include <cmath>
#include <string_view>

namespace lamina::detail {

/// The number that a category's whole name spells, or NaN if it is no number.
inline double category_value(std::string_view name) {
  double value = NAN;
  const char* end = name.data() + name.size();
  return std::from_chars(name.data(), end, value).ptr == end ? value : NAN;
}

}  // namespace lamina::detail
