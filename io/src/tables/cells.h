#pragma once

#include <optional>
#include <string_view>

namespace lamina::io {

struct Number {
  double value;
  /// A currency's sign, "%" or nothing.
  std::string_view unit = {};
};
/// Takes 1e-3, +1 234,5, (1,200.50), $5 and 12.5%. Digits are grouped by spaces, apostrophes or the mark that is not
/// `decimal`. The value is finite.
std::optional<Number> parse_number(std::string_view cell, char decimal);

/// Seconds since 1970, of a date with or without a time of day. `day_first` counts only for dates such as 01/02/2024.
std::optional<double> parse_date(std::string_view cell, bool day_first);

}  // namespace lamina::io
