#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lamina::io {

constexpr bool is_letter_of_any_case(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

struct Number {
  double value;
  /// A currency's sign, "%" or nothing.
  std::string_view unit = {};
};
/// Takes 1e-3, +1 234,5, (1,200.50), $5 and 12.5%. Digits are grouped by spaces, apostrophes or the mark that is not
/// `decimal`. The value is finite.
std::optional<Number> parse_number(std::string_view cell, char decimal);

inline bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

/// Whether a date shows which of its numbers is the day. 01/02/2024 and 01.02.2024 do not.
enum class DateOrder : uint8_t { known, open, open_between_dots };

struct WrittenDate {
  /// Where the order is open, `month` is the first number and `day` the second.
  int year = 0, month = 0, day = 0;
  bool has_century = true;
  DateOrder order = DateOrder::known;
  /// Seconds after midnight in UTC.
  double time = 0;

  /// Since 1970, if there is such a day. A year of two digits is one of the hundred from `first_year` on.
  std::optional<double> seconds(bool day_first, int first_year = 1969) const;
};
/// Takes a date with or without a time of day, if it is valid with its day or its month first.
std::optional<WrittenDate> parse_date(std::string_view cell);
/// Whether a cell is more likely a date than a code.
bool is_date(std::string_view cell);

/// NA and its usual spellings, in any letter case.
bool is_missing_word(std::string_view cell);
/// Those, and the dashes and words that stand for a gap among numbers.
bool is_missing_number(std::string_view cell);

}  // namespace lamina::io
