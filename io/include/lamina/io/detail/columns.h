#pragma once

#include <lamina/io/detail/table.h>

namespace lamina::io {

/// What a table's own cells may leave open.
struct Spelling {
  /// '.' or ',', for a column of numbers such as 1.234.
  char decimal = 0;
  /// For a column of dates such as 01/02/2024.
  std::optional<bool> day_first = {};
  /// Replaces NA and its usual spellings. An empty cell is always missing.
  std::optional<std::vector<std::string>> missing = {};
};

enum class ColumnKind : uint8_t { numbers, dates, text };

/// Reads a table's columns as numbers and dates, whatever the C locale. A missing value is NaN.
class Columns {
 public:
  Columns(const Table& table, Spelling spelling) : table_(table), spelling_(std::move(spelling)) {}

  /// A dash or a dot alone is missing too, except in text.
  bool is_missing(std::string_view cell, ColumnKind kind) const;
  /// What at least half of its first values are.
  ColumnKind kind_of(size_t column) const;

  /// Refuses any other cell, and numbers that can be read in two ways.
  std::vector<double> numbers(size_t column) const;
  /// Seconds since 1970. There are two readings if the dates are valid both with the day and with the month first.
  std::vector<std::vector<double>> date_readings(size_t column) const;
  /// Refuses two readings.
  std::vector<double> dates(size_t column) const;

 private:
  char decimal_mark_for(std::string_view cell) const;

  const Table& table_;
  Spelling spelling_;
  mutable std::optional<char> usual_mark_;
};

}  // namespace lamina::io
