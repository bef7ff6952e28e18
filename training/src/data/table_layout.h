#pragma once

#include <lamina/io/detail/columns.h>

#include "data/encoding.h"

namespace lamina::detail {

/// Fills in which columns are texts, features and targets, and of what kind, as `encoding.source` says.
void lay_out(const io::Table& table, const io::Columns& columns, Encoding& encoding, std::vector<std::string>& notes);

/// Whether a series has its newest row first. Refuses times in no order, and notes uneven steps.
bool runs_backwards(const io::Table& table, const io::Columns& columns, size_t time, std::vector<std::string>& notes);

}  // namespace lamina::detail
