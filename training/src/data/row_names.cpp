#include "data/row_names.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "core/encoding/categories.h"

namespace lamina::detail {
namespace {

/// In fewer rows, any column may differ in each by chance.
constexpr size_t fewest_named_rows = 20;

/// "id", "Order ID", "PassengerId", "Row No" and "Unnamed: 0", but neither "paid" nor "price index".
bool is_named_id(std::string_view name) {
  const auto is_among = [](const std::string& word, std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (name.ends_with('.')) name.remove_suffix(1);
  const std::string whole = io::folded(name), first_word = io::folded(name.substr(0, name.find_first_of(" _-."))),
                    last_word = io::folded(name.substr(name.find_last_of(" _-.") + 1));
  return name.ends_with("Id") || name.ends_with("ID") || name.ends_with("No") || name.ends_with("Number") ||
         name.ends_with('#') || first_word == "id" || whole.starts_with("unnamed:") ||
         is_among(last_word, {"id", "idx", "uid", "no", "nr", "number", "key", "code", "serial"}) ||
         is_among(whole, {"index", "row", "rowid", "rowindex", "rownum", "rownames", "rownumber", "level0"});
}

/// Rows that were filtered out leave gaps in the count.
bool counts_rows(const io::Table& table, size_t column) {
  int64_t last = -1, steps_of_one = 0;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string digits = category_name(table.cell(row, column));
    int64_t number = -1;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr != digits.data() + digits.size())
      return false;
    if (number <= last || (row == 0 && number > 1)) return false;
    steps_of_one += number == last + 1 ? 1 : 0;
    last = number;
  }
  return 2 * steps_of_one > table.rows();
}

/// Chinese and Japanese have no spaces, but three bytes a character.
bool has_words(std::string_view cell) {
  return std::ranges::any_of(cell, [](unsigned char byte) { return byte == ' ' || byte >= 0xE0; });
}

}  // namespace

bool names_rows(const io::Table& table, const io::Columns& columns, size_t column, io::ColumnKind kind) {
  if (kind == io::ColumnKind::dates || static_cast<size_t>(table.rows()) < fewest_named_rows) return false;
  if (kind == io::ColumnKind::numbers && counts_rows(table, column)) return true;
  std::unordered_set<std::string> seen;
  size_t texts = 0;
  const bool has_id_name = is_named_id(table.names()[column]);
  bool has_leading_zero = false;
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (columns.is_missing(table.cell(row, column), kind)) continue;
    const auto [name, is_new] = seen.insert(category_name(table.cell(row, column)));
    if (!is_new || (kind == io::ColumnKind::numbers && name->find_first_not_of("0123456789") != name->npos))
      return false;
    texts += has_words(*name) ? 1 : 0;
    has_leading_zero |= name->size() > 2 && name->starts_with('0');
    // This spares a long column of plain numbers the rest of the search.
    if (kind == io::ColumnKind::numbers && row >= 1000 && !has_id_name && !has_leading_zero) return false;
  }
  if (seen.size() < fewest_named_rows) return false;
  if (has_id_name) return true;
  // Prices are different whole numbers too.
  return kind == io::ColumnKind::numbers ? has_leading_zero : 2 * texts < seen.size();
}

}  // namespace lamina::detail
