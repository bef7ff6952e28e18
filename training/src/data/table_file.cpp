// Reading a table's cells as an encoding says.

#include "data/table_file.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace lamina::detail {

io::TableOptions table_options(const Encoding& encoding, Purpose purpose) {
  const Source& source = encoding.source;
  std::vector<std::string> wanted = {source.time, source.sample_weight};
  for (const Names* names : {&source.text, &source.target, &source.features, &source.drop, &source.categorical,
                             &source.group, &encoding.texts})
    wanted.insert(wanted.end(), names->begin(), names->end());
  for (const auto* columns : {&encoding.features, &encoding.targets}) {
    // The targets of a column of lists have the names of its labels, which are cells.
    if (columns == &encoding.targets && !source.label_separator.empty()) continue;
    for (const ColumnEncoding& column : *columns) wanted.push_back(column.name);
  }
  if (!source.image.empty()) wanted.push_back(source.image);
  if (!source.prompt.empty()) wanted.push_back(source.prompt);
  const bool is_first_version = encoding.version == 1;
  // A series gets answers for windows, and a spreadsheet's empty row is no step of time.
  const io::EmptyRows empty_rows =
      purpose == Purpose::predicting && !source.window ? io::EmptyRows::kept : io::EmptyRows::kept_in_one_column;
  return {.wanted = std::move(wanted),
          .separator = source.separator.empty() ? '\0' : source.separator[0],
          .header = is_first_version ? source.header.value_or(true) : source.header,
          .empty_rows = is_first_version ? io::EmptyRows::left_out : empty_rows,
          .checks_quotes = !is_first_version,
          .keeps_verbatim = !source.text.empty() || !encoding.texts.empty()};
}

io::Spelling spelling_of(const Encoding& encoding) {
  const Source& source = encoding.source;
  return {.decimal = source.decimal ? source.decimal->at(0) : '\0',
          .day_first = source.day_first,
          .day_first_covers_dots = encoding.version > 1,
          .missing = source.na,
          .missing_by_value = encoding.version > 1};
}

io::ColumnSpelling spelling_from(const SavedSpelling& saved) {
  return {saved.decimal ? saved.decimal->at(0) : '\0', saved.unit, saved.day_first, saved.day_first_between_dots,
          saved.first_year};
}

SavedSpelling saved_from(const io::ColumnSpelling& spelling) {
  SavedSpelling saved = {{}, spelling.unit, spelling.day_first, spelling.day_first_between_dots};
  if (spelling.decimal != 0) saved.decimal = std::string(1, spelling.decimal);
  if (spelling.first_year) saved.first_year = spelling.first_year;
  return saved;
}

void expect_spellings(const io::Table& table, const Encoding& encoding, io::Columns& columns) {
  for (const auto* encodings : {&encoding.features, &encoding.targets}) {
    for (const ColumnEncoding& column : *encodings) {
      const std::optional<size_t> found = column.is_category() ? std::nullopt : table.find(column.name);
      if (found) columns.expect(*found, spelling_from(column.spelling));
    }
  }
}

int filled_columns(const io::Table& table) {
  for (size_t count = table.names().size(); count > 0; --count) {
    for (int64_t row = 0; row < table.rows(); ++row) {
      if (!table.cell(row, count - 1).empty()) return static_cast<int>(count);
    }
  }
  return 0;
}

void number_as_in_training(io::Table& table, const Encoding& encoding) {
  const int count = encoding.numbered_columns;
  if (table.has_header() || count == 0) return;
  if (std::ssize(table.names()) >= count && filled_columns(table) <= count) return;
  std::vector<std::string> inputs;
  for (int number = 1; number <= count && inputs.size() <= table.names().size(); ++number) {
    const std::string name = to_text(number);
    if (std::ranges::count(encoding.source.target, name) == 0 ||
        std::ranges::count(encoding.features, name, &ColumnEncoding::name) > 0)
      inputs.push_back(name);
  }
  if (inputs.size() != table.names().size()) {
    refuse_at(table.where(),
              "the table has {} columns and no header, but the training data had {}. Give it the same columns, with or "
              "without the target.",
              table.names().size(), count);
  }
  table.rename(std::move(inputs));
}

TableColumn read_column(const io::Table& table, const io::Columns& columns, const ColumnEncoding& encoding) {
  TableColumn column = {&table, &columns, table.column(encoding.name)};
  column.is_missing.resize(table.rows());
  if (encoding.is_category()) {
    for (int64_t row = 0; row < table.rows(); ++row) {
      column.is_missing[row] = encoding.na_is_category ? columns.is_missing_category(column.cell(row))
                                                       : columns.is_missing(column.cell(row), io::ColumnKind::text);
    }
    return column;
  }
  io::ColumnValues read = encoding.kind == "date" ? columns.dates(column.index) : columns.numbers(column.index);
  column.values = std::move(read.values);
  column.spelling = std::move(read.spelling);
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (std::abs(column.values[row]) > FLT_MAX) column.refuse(row, "the number is too large for float32.");
    column.is_missing[row] = std::isnan(column.values[row]);
  }
  return column;
}

void refuse_totals(const std::vector<TableColumn>& columns) {
  for (const TableColumn& column : columns) {
    const io::Table& table = *column.table;
    const int64_t last = table.rows() - 1;
    if (column.values.empty() || last < 2) continue;
    double sum = 0;
    for (int64_t row = 0; row < last; ++row) sum += column.is_missing[row] ? 0 : column.values[row];
    // A spreadsheet rounds what it shows.
    if (!(std::abs(column.values[last] - sum) < 1e-3 * std::abs(sum))) continue;
    for (size_t other = 0; other < table.names().size(); ++other) {
      const std::string word = io::folded(table.cell(last, other));
      if (word == "total" || word == "totals" || word == "grandtotal" || word == "sum")
        column.refuse(last, "this is the total of the rows above, not a row of data. Remove the row.");
    }
  }
}

}  // namespace lamina::detail
