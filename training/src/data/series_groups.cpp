#include "data/series_groups.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <map>

#include "core/datasets/splits.h"

namespace lamina::detail {
namespace {

/// Cuts each of `series` into its groups in this column.
std::vector<Ints> split_by_column(const io::Table& table, const io::Columns& columns, size_t column,
                                  const std::vector<Ints>& series) {
  std::vector<Ints> parts;
  for (const Ints& rows : series) {
    std::map<std::string, Ints> by_name;
    for (const int64_t row : rows) {
      if (columns.is_missing_category(table.cell(row, column)))
        table.refuse_cell(row, column, "the group is missing, so the row belongs to no series. Fill it in.");
      by_name[category_name(table.cell(row, column))].push_back(row);
    }
    std::vector<std::string> names;
    names.reserve(by_name.size());
    for (const auto& entry : by_name) names.push_back(entry.first);
    sort_categories(names);
    for (const std::string& name : names) parts.push_back(std::move(by_name[name]));
  }
  return parts;
}

}  // namespace

std::vector<Ints> rows_by_group(const io::Table& table, const io::Columns& columns, const Names& group) {
  std::vector<Ints> series = {numbers_below(table.rows())};
  for (const std::string& name : group) series = split_by_column(table, columns, table.column(name), series);
  return series;
}

}  // namespace lamina::detail
