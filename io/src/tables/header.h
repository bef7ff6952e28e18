#pragma once

#include "tables/table.h"

namespace lamina::io {

/// Where a table starts.
struct Header {
  char separator = ',';
  /// Counted from 1. It is 0 if all rows are empty.
  int row = 0;
  /// False if that row is data.
  bool has_names = true;
};

/// The separator and row that give most of the wanted names, and then the most regular rows below. A `separator` of 0
/// is still to be found.
Header find_header(std::string_view text, const TableOptions& options, char separator);

/// Whether `name` is one of 1, 2, … `columns`.
bool is_column_number(std::string_view name, size_t columns);

}  // namespace lamina::io
