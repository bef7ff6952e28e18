#pragma once

// Several series in one table.

#include <lamina/io/internal/tables.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// The rows of each series, in the file's order. The series are sorted by their cells in the `group` columns, so that
/// interleaved rows give what blocks give. Refuses a row whose group is missing.
std::vector<Ints> rows_by_group(const io::Table& table, const io::Columns& columns, const Names& group);

}  // namespace lamina::detail
