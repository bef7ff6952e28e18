#pragma once

#include <lamina/io/internal/tables.h>

namespace lamina::detail {

/// Whether a column only tells the rows apart: it counts them, or holds a different id or code in each. In a file that
/// is sorted by class, it would give the class away.
bool names_rows(const io::Table& table, const io::Columns& columns, size_t column, io::ColumnKind kind);

}  // namespace lamina::detail
