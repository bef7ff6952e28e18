// What becomes of a table's missing values.

#include "data/table_gaps.h"

#include <lamina/io/internal/text.h>

#include <algorithm>

#include "data/table_layout.h"

namespace lamina::detail {
namespace {

[[noreturn]] void refuse_gap(const TableColumn& column, int64_t row) {
  const std::string_view cell = column.cell(row);
  column.refuse(row, format_text("the value is missing{}. Fill it in, or write `missing: mean` or `missing: drop`{}.",
                                 cell.empty() ? "" : format_text(" ({})", io::excerpt(cell)),
                                 !cell.empty() && column.values.empty() ? "; if it is a category, `na: []`" : ""));
}

std::string rows_lacking(const io::Table& table, const Ints& rows) {
  return format_text("{}: row {}{}", table.where(rows[0]), table.row_number(rows[0]),
                     rows.size() > 1 ? format_text(" and {} more lack", rows.size() - 1) : " lacks");
}

void note_filled(const io::Table& table, const std::vector<TableColumn>& features, const Ints& rows,
                 const Source& source, std::vector<std::string>& notes) {
  Names names;
  int64_t cells = 0;
  for (const TableColumn& column : features) {
    const int64_t count = std::ranges::count_if(rows, [&](int64_t row) { return column.is_missing[row]; });
    if (count > 0) names.push_back(table.names()[column.index]);
    cells += count;
  }
  notes.push_back(
      format_text("{} an input ({} missing {} in {}), so the training {} stands in for a number, and a category is "
                  "one of its own.",
                  rows_lacking(table, rows), cells, cells == 1 ? "value" : "values", quoted_names(names),
                  source.robust ? "median" : "mean"));
}

/// One column of remarks can cost most of the rows.
void note_sparse_columns(const io::Table& table, const std::vector<TableColumn>& features,
                         std::vector<std::string>& notes) {
  for (const TableColumn& column : features) {
    const int64_t count = std::count(column.is_missing.begin(), column.is_missing.end(), true);
    if (2 * count <= table.rows()) continue;
    notes.push_back(format_text("{}: the column {} lacks {} of {} values. To keep those rows, add it to `drop`.",
                                table.where(), io::excerpt(table.names()[column.index]), count, table.rows()));
  }
}

}  // namespace

Gaps find_gaps(const io::Table& table, const std::vector<TableColumn>& features,
               const std::vector<TableColumn>& targets, const Encoding& encoding, Purpose purpose,
               std::vector<std::string>& notes) {
  const std::string policy = encoding.source.missing.value_or(encoding.version == 1 ? "error" : "mean");
  // Each row that is asked about gets an answer.
  const bool fills = policy == "mean" || policy == "previous" || purpose == Purpose::predicting,
             refuses = policy == "error";
  const auto count_gaps = [&](const std::vector<TableColumn>& columns, int64_t row) {
    size_t count = 0;
    for (const TableColumn& column : columns) {
      if (column.is_missing[row] && refuses) refuse_gap(column, row);
      count += column.is_missing[row] ? 1 : 0;
    }
    return count;
  };
  Gaps gaps;
  Ints left_out, filled, blank;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const size_t missing_features = count_gaps(features, row);
    gaps.lacks_feature.push_back(missing_features > 0 && !fills);
    gaps.lacks_target.push_back(count_gaps(targets, row) > 0);
    const bool is_left_out = gaps.lacks_feature.back() || gaps.lacks_target.back();
    if (is_left_out) left_out.push_back(row);
    // A row without its target is still a part of other rows' windows.
    if (missing_features == 0 || !fills || (is_left_out && !encoding.source.window)) continue;
    filled.push_back(row);
    if (missing_features == features.size() && features.size() > 1 && encoding.texts.empty()) blank.push_back(row);
  }
  if (!left_out.empty()) {
    notes.push_back(format_text(
        "{} {}, so {} left out.", rows_lacking(table, left_out), fills ? "the target" : "a value",
        encoding.source.window ? "the windows that need it are" : (left_out.size() > 1 ? "they are" : "it is")));
  }
  if (!filled.empty()) note_filled(table, features, filled, encoding.source, notes);
  if (!blank.empty()) notes.push_back(rows_lacking(table, blank) + " every input.");
  if (policy == "drop" && purpose == Purpose::learning) note_sparse_columns(table, features, notes);
  return gaps;
}

}  // namespace lamina::detail
