#pragma once

// What the readers of numbers and of dates share.

#include "tables/columns.h"

namespace lamina::io {

/// How many of a column's first cells show what it holds.
inline constexpr int64_t sampled_cells = 1000;

std::optional<int64_t> first_difference(const std::vector<double>& a, const std::vector<double>& b);

/// `what` is "number" or "date".
[[noreturn]] void refuse_misfit(const Table& table, size_t column, int64_t row, std::string_view what);
/// For two rows of a column that differ in `difference`, such as "their units".
[[noreturn]] void refuse_mixed(const Table& table, size_t column, int64_t one, int64_t other,
                               std::string_view difference);

}  // namespace lamina::io
