#pragma once

#include <map>

#include "table.h"

namespace lamina::io {

/// What the user says of a whole table.
struct Spelling {
  /// '.' or ',', for a column of numbers such as 1.234.
  char decimal = 0;
  /// For a column of dates such as 01/02/2024.
  std::optional<bool> day_first = {};
  /// Whether `day_first` counts for 01.02.2024 too.
  bool day_first_covers_dots = true;
  /// Replaces NA and its usual spellings. An empty cell is always missing.
  std::optional<std::vector<std::string>> missing = {};
  /// Whether -999 in `missing` also stands for -999.0.
  bool missing_by_value = true;
};

/// How one column is written, as far as that is known.
struct ColumnSpelling {
  char decimal = 0;
  /// "%", a currency's sign, a word such as "kg", or "" for plain numbers.
  std::optional<std::string> unit = {};
  std::optional<bool> day_first = {};
  /// For 01.02.2024, which hardly anyone writes with the month first.
  bool day_first_between_dots = true;
  /// A year of two digits is one of the hundred from this one on.
  std::optional<int> first_year = {};
};

/// A value for each row, which is NaN where it is missing. Dates are seconds since 1970.
struct ColumnValues {
  std::vector<double> values;
  ColumnSpelling spelling = {};
};

enum class ColumnKind : uint8_t { numbers, dates, text };

/// Reads a table's columns as numbers and dates, whatever the C locale.
class Columns {
 public:
  Columns(const Table& table, Spelling spelling);

  /// Gives a column the spelling that it had in an earlier file, for what this file leaves open.
  void expect(size_t column, ColumnSpelling spelling) { expected_[column] = std::move(spelling); }

  /// A dash or a dot alone is missing too, except in text.
  bool is_missing(std::string_view cell, ColumnKind kind) const;
  /// The same for categories, among which NA and None are names like any other.
  bool is_missing_category(std::string_view cell) const;

  /// What at least half of its first values are. Numbers among which many are codes, such as A/5, are text.
  ColumnKind kind_of(size_t column) const;
  /// Whether all its numbers are dates too, such as 20240128.
  bool holds_compact_dates(size_t column) const;
  /// The unit, if each value is a number with the same word behind it, such as 12 kg. Times of day give "h:mm", and
  /// their numbers are hours.
  std::optional<std::string> unit_word_of(size_t column) const;

  /// Refuses any other cell, numbers that can be read in two ways, and another unit than the expected one.
  ColumnValues numbers(size_t column) const;
  /// There are two readings, with the day and with the month first, if neither the column nor the user tells.
  std::vector<ColumnValues> date_readings(size_t column) const;
  /// Picks one of two readings by the other columns or the expected spelling, and else refuses.
  ColumnValues dates(size_t column) const;

 private:
  ColumnSpelling expected(size_t column) const;
  char decimal_mark_for(size_t column, std::string_view cell) const;
  std::optional<bool> day_first_for(size_t column) const;

  const Table& table_;
  Spelling spelling_;
  std::vector<double> missing_values_;
  std::map<size_t, ColumnSpelling> expected_;
  /// What the other columns tell, once it was asked for.
  mutable std::optional<char> usual_mark_, changed_mark_;
  mutable std::optional<std::optional<bool>> usual_order_;
};

}  // namespace lamina::io
