#pragma once

// Tells a table's copied rows from those that are equal by chance.

#include <span>

#include "data/table_file.h"

namespace lamina::detail {

/// The columns that a model gets and learns.
struct UsedColumns {
  std::span<const size_t> texts;
  std::span<const TableColumn> features, targets;
};

/// For each of `rows`, the place among them of the first of its copies, which may be itself.
Ints first_copies_of_rows(const io::Table& table, const UsedColumns& used, const Ints& rows);
/// The same where texts are all there is to learn, so that equal ones are copies however short they are.
Ints first_equal_texts(const io::Table& table, std::span<const size_t> texts, const Ints& rows);

}  // namespace lamina::detail
