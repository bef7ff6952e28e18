#pragma once

#include <lamina/io/internal/tables.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// Fills in which columns are texts, features and targets, and of what kind, as `encoding.source` says.
void lay_out(const io::Table& table, const io::Columns& columns, Encoding& encoding, std::vector<std::string>& notes);

/// "'a', 'b' and 'c'", with a count in the place of all but the first few.
std::string quoted_names(const Names& names);

}  // namespace lamina::detail
