#pragma once

#include <lamina/io/internal/tables.h>

#include "data/samples.h"

namespace lamina::detail {

/// How to split a file into the cells that this encoding needs.
io::TableOptions table_options(const Encoding& encoding, Purpose purpose);
io::Spelling spelling_of(const Encoding& encoding);
io::ColumnSpelling spelling_from(const SavedSpelling& saved);
SavedSpelling saved_from(const io::ColumnSpelling& spelling);
/// Tells `columns` how the training file wrote each column that this table has.
void expect_spellings(const io::Table& table, const Encoding& encoding, io::Columns& columns);

/// Up to the last column that has a value.
int filled_columns(const io::Table& table);
/// Gives a later table without a header the numbers that its columns had in training, although it may lack the targets.
void number_as_in_training(io::Table& table, const Encoding& encoding);

/// A column that a model uses, with a value for each row of its table. It lives no longer than the table.
struct TableColumn {
  const io::Table* table;
  const io::Columns* columns;
  size_t index;
  /// Empty for categories.
  std::vector<double> values = {};
  std::vector<bool> is_missing = {};
  io::ColumnSpelling spelling = {};

  std::string_view cell(int64_t row) const { return table->cell(row, index); }
  [[noreturn]] void refuse(int64_t row, std::string_view cause) const { table->refuse_cell(row, index, cause); }
};
TableColumn read_column(const io::Table& table, const io::Columns& columns, const ColumnEncoding& encoding);

/// Refuses a last row that is called a total and holds the sum of one of these columns.
void refuse_totals(const std::vector<TableColumn>& columns);

}  // namespace lamina::detail
