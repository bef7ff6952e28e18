#include "tables/header.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <span>
#include <tuple>
#include <unordered_set>

#include "tables/cells.h"
#include "tables/records.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// Rows that are not empty: where a header may be, and how many below it are looked at.
constexpr size_t header_rows = 100, sample_rows = 30;
constexpr size_t longest_name = 1000;
/// A comma comes last, since it is the likeliest of these to stand in a cell.
constexpr std::string_view usual_separators = "\t;|,";

using WantedNames = std::unordered_set<std::string>;

struct Outline {
  int row;
  size_t fields, width;
  /// How many wanted names it holds, and how many of them are words or the number of one of its columns.
  size_t matches, words, column_numbers;
};

/// Ends early at an error, and leaves it in `failure`.
std::vector<Outline> outline_of(std::string_view text, char separator, Quotes quotes, const WantedNames& wanted,
                                std::exception_ptr& failure) {
  std::vector<Outline> rows;
  RecordReader reader(text, separator, quotes);
  try {
    for (Record record; rows.size() < header_rows + sample_rows && reader.read(record);) {
      if (record.width() == 0) continue;
      WantedNames found;
      for (const Field& field : record.fields) {
        if (field.raw.empty() || field.raw.size() > longest_name) continue;
        if (std::string name = folded(field.text()); wanted.contains(name)) found.insert(std::move(name));
      }
      Outline& row = rows.emplace_back(Outline{record.row, record.fields.size(), record.width(), found.size(), 0, 0});
      for (const std::string& name : found) {
        row.words += is_number(name) ? 0 : 1;
        row.column_numbers += is_column_number(name, row.fields) ? 1 : 0;
      }
    }
  } catch (const InputError&) {
    failure = std::current_exception();
  }
  return rows;
}

/// The share of the rows below `header` that have its columns.
double regularity(const std::vector<Outline>& rows, size_t header) {
  const size_t width = rows[header].width, end = std::min(rows.size(), header + 1 + sample_rows);
  double fitting = 0;
  for (size_t i = header + 1; i < end; ++i) fitting += rows[i].fields >= width && rows[i].width <= width ? 1 : 0;
  return end > header + 1 ? fitting / static_cast<double>(end - header - 1) : 0;
}

struct NamedRow {
  char separator = ',';
  Outline outline = {};
  /// An error that may have hidden the header.
  std::exception_ptr failure = {};
};

NamedRow row_with_most_names(std::string_view text, std::string_view separators, const WantedNames& wanted) {
  NamedRow best;
  std::tuple<size_t, double, size_t> best_score;
  for (const char separator : separators) {
    const std::vector<Outline> rows = outline_of(text, separator, Quotes::span_lines, wanted, best.failure);
    for (size_t i = 0; i < std::min(rows.size(), header_rows); ++i) {
      double share = regularity(rows, i);
      if (rows[i].matches == 0) share = share >= 0.5 ? 1 : 0;
      // Any text is a regular table of one column.
      const std::tuple score(rows[i].matches, rows[i].width > 1 ? share : share / 2, rows[i].width);
      if (best.outline.row != 0 && score <= best_score) continue;
      best.separator = separator;
      best.outline = rows[i];
      best_score = score;
    }
  }
  // Below a header, reading the table meets the error again if it is real.
  if (best.outline.matches > 0 || best.outline.width > 1) best.failure = nullptr;
  return best;
}

/// The first row that has as many cells as most rows have, by the first separator that splits most rows alike.
NamedRow first_regular_row(std::string_view text, std::string_view separators, const WantedNames& wanted) {
  NamedRow first;
  for (const char separator : separators) {
    std::vector<Outline> rows = outline_of(text, separator, Quotes::span_lines, wanted, first.failure);
    if (rows.empty()) rows = outline_of(text, separator, Quotes::end_with_line, wanted, first.failure);
    std::map<size_t, size_t> rows_by_fields;
    size_t usual = 0;
    for (const Outline& row : rows) {
      if (++rows_by_fields[row.fields] > rows_by_fields[usual]) usual = row.fields;
    }
    const bool splits = usual > 1 && 2 * rows_by_fields[usual] > rows.size();
    if (rows.empty() || (!splits && separator != separators.back())) continue;
    first.separator = separator;
    first.outline = *std::ranges::find(rows, usual, &Outline::fields);
    break;
  }
  return first;
}

bool is_value(std::string_view cell) { return is_number(cell) || is_date(cell); }

/// Whether the row has several numbers, which count up from `first`.
bool counts_from(size_t first, const Record& record) {
  size_t next = first;
  for (const Field& field : record.fields) {
    if (is_number(field.raw) && field.raw != to_text(next++)) return false;
  }
  return next > first + 1;
}

/// Whether the first of the rows has no word above numbers, and has numbers or words that recur below it.
bool is_like_the_others(std::span<const Record> rows) {
  bool has_value = false, has_word = false, word_recurs = false;
  for (size_t column = 0; column < rows[0].fields.size(); ++column) {
    const std::string_view first = rows[0].fields[column].raw;
    if (is_missing_number(first)) continue;
    has_value |= is_value(first);
    if (is_value(first)) continue;
    has_word = true;
    size_t values = 0, words = 0;
    for (const Record& row : rows.subspan(1)) {
      const std::string_view cell = column < row.fields.size() ? row.fields[column].raw : "";
      if (!is_missing_number(cell)) ++(is_value(cell) ? values : words);
      word_recurs |= cell == first;
    }
    if (values > 0 && words == 0) return false;
  }
  // pandas names columns 0,1,2, and people name them name,1,2.
  return word_recurs || (has_value && !counts_from(0, rows[0]) && !(has_word && counts_from(1, rows[0])));
}

std::vector<Record> rows_from(std::string_view text, char separator, int first_row) {
  std::vector<Record> rows;
  RecordReader reader(text, separator);
  try {
    for (Record record; rows.size() <= sample_rows && reader.read(record);) {
      if (record.row >= first_row && record.width() > 0) rows.push_back(record);
    }
  } catch (const InputError&) {
    // Reading the table reports it, if it is real.
    return rows;
  }
  return rows;
}

}  // namespace

bool is_column_number(std::string_view name, size_t columns) {
  size_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number >= 1 && number <= columns && name == to_text(number);
}

Header find_header(std::string_view text, const TableOptions& options, char separator) {
  const std::string_view separators = separator != 0 ? std::string_view(&separator, 1) : usual_separators;
  WantedNames wanted;
  for (const std::string& name : options.wanted) wanted.insert(folded(name));
  const NamedRow named = options.header != false ? row_with_most_names(text, separators, wanted) : NamedRow();
  if (named.failure && options.header == true) std::rethrow_exception(named.failure);
  if (options.header == true || named.outline.words > 0) return {named.separator, named.outline.row};

  const NamedRow first = first_regular_row(text, separators, wanted);
  if (options.header == false) return {first.separator, first.outline.row, false};
  const std::vector<Record> rows = rows_from(text, first.separator, first.outline.row);
  if (!rows.empty() && first.outline.matches == first.outline.column_numbers && is_like_the_others(rows))
    return {first.separator, first.outline.row, false};
  if (named.failure) std::rethrow_exception(named.failure);
  // Any row of data may hold a column's number.
  const bool is_chance = named.outline.matches > 0 && named.outline.matches == named.outline.column_numbers;
  const NamedRow& header = is_chance || first.outline.matches > 0 ? first : named;
  return {header.separator, header.outline.row};
}

}  // namespace lamina::io
