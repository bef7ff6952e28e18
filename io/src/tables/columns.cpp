// What a column holds, and which of its cells are missing.

#include <algorithm>
#include <cmath>
#include <set>

#include "tables/cells.h"
#include "tables/column_reading.h"
#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

bool is_among(std::string_view cell, std::initializer_list<std::string_view> lower_case_words) {
  const auto same = [](char c, char lower) { return to_lower(c) == lower; };
  return std::any_of(lower_case_words.begin(), lower_case_words.end(), [&](std::string_view word) {
    return cell.size() == word.size() && std::equal(cell.begin(), cell.end(), word.begin(), same);
  });
}

/// "kg" of "12.5 kg". Empty unless the cell is a number with a word behind it.
std::string_view unit_word_in(std::string_view cell) {
  const size_t end = cell.find_first_not_of("0123456789.,+-");
  if (end == cell.npos || !is_number(cell.substr(0, end))) return {};
  return trimmed(cell.substr(end));
}

/// A/5 21171, 85123A and 3+, but neither a measurement such as 12 kg nor a bound such as <5.
bool is_code(std::string_view cell) {
  if (std::ranges::none_of(cell, is_digit)) return false;
  const std::string_view word = unit_word_in(cell);
  if (!word.empty() && cell[cell.size() - word.size() - 1] == ' ') return false;
  return cell.ends_with('+') || std::ranges::any_of(cell, is_letter_of_any_case);
}

/// The sample spans all rows, since a sorted file has its codes last.
bool holds_many_codes(const Columns& columns, const Table& table, size_t column) {
  constexpr size_t fewest_words = 3;
  int64_t values = 0, codes = 0, words = 0;
  std::set<std::string_view> different_words;
  for (int64_t row = 0; row < table.rows(); row += table.rows() / sampled_cells | 1) {
    const std::string_view cell = table.cell(row, column);
    if (columns.is_missing(cell, ColumnKind::numbers)) continue;
    ++values;
    if ((!cell.ends_with('+') && std::ranges::none_of(cell, is_letter_of_any_case)) || is_number(cell)) continue;
    codes += is_code(cell) ? 1 : 0;
    if (std::ranges::any_of(cell, is_digit)) continue;
    ++words;
    if (different_words.size() < fewest_words) different_words.insert(cell);
  }
  // One word, however often, may be this file's way to write a missing number.
  if (different_words.size() == fewest_words) codes += words;
  return codes >= 2 && 10 * codes >= values;
}

}  // namespace

bool is_missing_word(std::string_view cell) {
  if (cell.empty()) return true;
  if (is_digit(cell.back())) return false;
  // "none" is a common category, and "None" is Python's.
  return cell == "None" || is_among(cell, {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n", "?",
                                           "#div/0!", "#value!", "#null!", "#num!", "#ref!", "#name?"});
}

bool is_missing_number(std::string_view cell) {
  return is_missing_word(cell) ||
         (!is_digit(cell.back()) && is_among(cell, {"-", "--", "–", "—", ".", "..", "none", "nil", "-nan", "missing"}));
}

std::optional<int64_t> first_difference(const std::vector<double>& a, const std::vector<double>& b) {
  for (size_t row = 0; row < a.size(); ++row) {
    if (a[row] != b[row] && !std::isnan(a[row])) return row;
  }
  return {};
}

void refuse_misfit(const Table& table, size_t column, int64_t row, std::string_view what) {
  table.refuse_cell(row, column,
                    format_text("{} is not a {}, but the column holds {}s. Correct it, add it to `na` if it marks a "
                                "missing value, or name the column in `categorical` or `drop`.",
                                excerpt(table.cell(row, column)), what, what));
}

void refuse_mixed(const Table& table, size_t column, int64_t one, int64_t other, std::string_view difference) {
  const auto [earlier, row] = std::minmax(one, other);
  table.refuse_cell(row, column,
                    format_text("{} and {} in row {} differ in {}.", excerpt(table.cell(row, column)),
                                excerpt(table.cell(earlier, column)), table.row_number(earlier), difference));
}

Columns::Columns(const Table& table, Spelling spelling) : table_(table), spelling_(std::move(spelling)) {
  if (!spelling_.missing || !spelling_.missing_by_value) return;
  for (const std::string& word : *spelling_.missing) {
    if (const std::optional<Number> number = parse_number(word, '.')) missing_values_.push_back(number->value);
  }
}

ColumnSpelling Columns::expected(size_t column) const {
  const auto found = expected_.find(column);
  return found != expected_.end() ? found->second : ColumnSpelling();
}

bool Columns::is_missing(std::string_view cell, ColumnKind kind) const {
  if (!spelling_.missing) return kind == ColumnKind::text ? is_missing_word(cell) : is_missing_number(cell);
  if (cell.empty() || std::ranges::count(*spelling_.missing, cell) > 0) return true;
  if (missing_values_.empty()) return false;
  const std::optional<Number> with_point = parse_number(cell, '.'), with_comma = parse_number(cell, ',');
  // `numbers` looks at a cell with two readings once it knows the decimal mark.
  if (with_point && with_comma && with_point->value != with_comma->value) return false;
  const double value = with_point.value_or(with_comma.value_or(Number{NAN})).value;
  // Among categories, 1.10 is another version than 1.1.
  return (kind != ColumnKind::text || value == std::trunc(value)) && std::ranges::count(missing_values_, value) > 0;
}

bool Columns::is_missing_category(std::string_view cell) const {
  if (!is_missing(cell, ColumnKind::text)) return false;
  // North America, sodium and two first names are not how programs write a gap.
  return spelling_.missing || !is_one_of(cell, {"NA", "Na", "na", "None", "Nan", "Nat", "NAT", "nat"});
}

ColumnKind Columns::kind_of(size_t column) const {
  int64_t seen = 0, numbers = 0, dates = 0;
  for (int64_t row = 0; row < table_.rows() && seen < sampled_cells; ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell, ColumnKind::numbers)) continue;
    ++seen;
    if (is_number(cell)) {
      ++numbers;
    } else if (is_date(cell)) {
      ++dates;
    }
  }
  if (2 * numbers >= seen) return holds_many_codes(*this, table_, column) ? ColumnKind::text : ColumnKind::numbers;
  return 2 * dates >= seen ? ColumnKind::dates : ColumnKind::text;
}

bool Columns::holds_compact_dates(size_t column) const {
  bool has_any = false;
  for (int64_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell, ColumnKind::dates)) continue;
    if (!std::ranges::all_of(cell, is_digit) || !parse_date(cell)) return false;
    has_any = true;
  }
  return has_any;
}

std::optional<std::string> Columns::unit_word_of(size_t column) const {
  std::optional<std::string> unit;
  for (int64_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell, ColumnKind::numbers)) continue;
    if (parse_time_of_day(cell) && (!unit || unit == time_of_day_unit)) {
      unit = time_of_day_unit;
      continue;
    }
    const std::string_view word = unit_word_in(cell);
    if (word.empty() || (unit && word != *unit)) return {};
    // 36:00 is a duration, and 85123A a code.
    const bool is_word = (word[0] >= 'a' && word[0] <= 'z') || static_cast<unsigned char>(word[0]) >= 0x80 ||
                         cell[cell.size() - word.size() - 1] == ' ';
    if (!is_word) return {};
    unit = word;
  }
  return unit;
}

}  // namespace lamina::io
