#pragma once

// What the readers of numbers and of dates share.

#include "tables/columns.h"

namespace lamina::io {

/// How many of a column's first cells show what it holds.
inline constexpr int64_t sampled_cells = 1000;

/// The unit of a column of times of day, whose numbers are hours. Models store it.
inline constexpr std::string_view time_of_day_unit = "h:mm";
/// The hours after midnight, of "14:30" or "2:30:05 PM".
std::optional<double> parse_time_of_day(std::string_view cell);

std::optional<int64_t> first_difference(const std::vector<double>& a, const std::vector<double>& b);

/// `what` is "number", "date" or "time".
[[noreturn]] void refuse_misfit(const Table& table, size_t column, int64_t row, std::string_view what);
/// For two rows of a column that differ in `difference`, such as "their units".
[[noreturn]] void refuse_mixed(const Table& table, size_t column, int64_t one, int64_t other,
                               std::string_view difference);

}  // namespace lamina::io
