#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lamina::detail {

using Row = std::vector<std::string>;

/// A line for each row, in aligned columns. No row is longer than the first.
std::string text_table(const std::vector<Row>& rows, size_t right_aligned_column = SIZE_MAX);

}  // namespace lamina::detail
