#include <lamina/io/detail/columns.h>
#include <lamina/io/detail/text.h>

#include <algorithm>
#include <cmath>

#include "tables/cells.h"
#include "text/ascii.h"

namespace lamina::io {
namespace {

constexpr int64_t sampled_cells = 1000;

bool is_among(std::string_view cell, std::initializer_list<std::string_view> lower_case_words) {
  const auto same = [](char c, char lower) { return to_lower(c) == lower; };
  return std::any_of(lower_case_words.begin(), lower_case_words.end(), [&](std::string_view word) {
    return cell.size() == word.size() && std::equal(cell.begin(), cell.end(), word.begin(), same);
  });
}

/// A column read in one way, up to the first cell that does not fit it.
struct Reading {
  std::vector<double> values;
  std::optional<int64_t> misfit;
};

template <class Parse>
Reading read_as(const Columns& columns, const Table& table, size_t column, Parse parse) {
  Reading reading;
  reading.values.reserve(table.rows());
  for (int64_t row = 0; row < table.rows() && !reading.misfit; ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::optional<double> value = columns.is_missing(cell, ColumnKind::numbers) ? NAN : parse(cell, row);
    if (value) reading.values.push_back(*value);
    if (!value) reading.misfit = row;
  }
  return reading;
}

std::optional<int64_t> first_difference(const std::vector<double>& a, const std::vector<double>& b) {
  for (size_t row = 0; row < a.size(); ++row) {
    if (a[row] != b[row] && !std::isnan(a[row])) return row;
  }
  return {};
}

/// The earlier misfit shows how the cells before the later one are written.
[[noreturn]] void refuse_mixed(const Table& table, size_t column, int64_t one, int64_t other, bool fits_other_way,
                               std::string_view what, std::string_view difference) {
  const auto [earlier, row] = std::minmax(one, other);
  const std::string cell = excerpt(table.cell(row, column));
  if (fits_other_way) {
    table.refuse_cell(row, column,
                      format_text("{} and {} in row {} differ in {}.", cell, excerpt(table.cell(earlier, column)),
                                  table.row_number(earlier), difference));
  }
  table.refuse_cell(row, column,
                    format_text("{} is not a {}, but the column holds {}s. Correct it, or name the column in "
                                "`categorical` or `drop`.",
                                cell, what, what));
}

}  // namespace

bool Columns::is_missing(std::string_view cell, ColumnKind kind) const {
  if (cell.empty()) return true;
  if (const auto& given = spelling_.missing) return std::find(given->begin(), given->end(), cell) != given->end();
  if (is_digit(cell.back())) return false;
  // "none" is a common category, and "None" is Python's.
  if (cell == "None" || is_among(cell, {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n", "?",
                                        "#div/0!", "#value!", "#null!", "#num!", "#ref!", "#name?"}))
    return true;
  return kind != ColumnKind::text && is_among(cell, {"-", "--", "–", "—", ".", "..", "none", "nil", "-nan", "missing"});
}

ColumnKind Columns::kind_of(size_t column) const {
  int64_t seen = 0, numbers = 0, dates = 0;
  for (int64_t row = 0; row < table_.rows() && seen < sampled_cells; ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell, ColumnKind::numbers)) continue;
    ++seen;
    if (parse_number(cell, '.') || parse_number(cell, ',')) {
      ++numbers;
    } else if (parse_date(cell, true) || parse_date(cell, false)) {
      ++dates;
    }
  }
  if (2 * numbers >= seen) return ColumnKind::numbers;
  return 2 * dates >= seen ? ColumnKind::dates : ColumnKind::text;
}

char Columns::decimal_mark_for(std::string_view cell) const {
  if (spelling_.decimal != 0) return spelling_.decimal;
  const bool has_point = cell.find('.') != std::string_view::npos;
  if (has_point && table_.separator() == ',') return '.';
  if (!usual_mark_) {
    bool points = false, commas = false;
    for (int64_t row = 0; row < std::min(table_.rows(), sampled_cells); ++row) {
      for (size_t column = 0; column < table_.names().size(); ++column) {
        const std::string_view other = table_.cell(row, column);
        const bool with_point = parse_number(other, '.').has_value(), with_comma = parse_number(other, ',').has_value();
        points |= with_point && !with_comma;
        commas |= with_comma && !with_point;
      }
    }
    usual_mark_ = points == commas ? '\0' : (points ? '.' : ',');
  }
  // Semicolons are the sign of a country that writes a thousand as 1.000.
  const bool may_group = table_.separator() == ';' && table_.names().size() > 1;
  return *usual_mark_ == 0 && has_point && !may_group ? '.' : *usual_mark_;
}

std::vector<double> Columns::numbers(size_t column) const {
  const auto read_with = [&](char decimal) {
    std::optional<std::pair<int64_t, std::string_view>> first_unit;
    return read_as(*this, table_, column, [&](std::string_view cell, int64_t row) -> std::optional<double> {
      const std::optional<Number> number = parse_number(cell, decimal);
      if (!number) return {};
      // Spreadsheets leave the unit off a zero. Beside 5%, any other plain number may or may not be a percentage.
      const bool tells_unit = !number->unit.empty() || number->value != 0;
      if (tells_unit && !first_unit) first_unit = {row, number->unit};
      if (tells_unit && first_unit->second != number->unit) {
        const bool is_bare = number->unit.empty() || first_unit->second.empty();
        if (!is_bare || number->unit == "%" || first_unit->second == "%")
          refuse_mixed(table_, column, first_unit->first, row, true, "number", "their units");
        if (!number->unit.empty()) first_unit = {row, number->unit};
      }
      return number->value;
    });
  };
  Reading point = read_with('.');
  bool has_marks = point.misfit.has_value();
  for (int64_t row = 0; row < table_.rows() && !has_marks; ++row)
    has_marks = table_.cell(row, column).find_first_of(".,") != std::string_view::npos;
  if (!has_marks) return std::move(point.values);

  Reading comma = read_with(',');
  if (point.misfit && comma.misfit) {
    const std::string_view cell = table_.cell(std::max(*point.misfit, *comma.misfit), column);
    refuse_mixed(table_, column, *point.misfit, *comma.misfit, parse_number(cell, '.') || parse_number(cell, ','),
                 "number", "their decimal marks");
  }
  if (point.misfit || comma.misfit) return std::move((point.misfit ? comma : point).values);
  const std::optional<int64_t> row = first_difference(point.values, comma.values);
  const char mark = row ? decimal_mark_for(table_.cell(*row, column)) : '.';
  if (mark == 0 && row) {
    table_.refuse_cell(*row, column,
                       format_text("{} may be {} or {}, and no other number in the file tells which. Say which mark is "
                                   "the decimal one, as `decimal: \",\"` or `decimal: \".\"`.",
                                   excerpt(table_.cell(*row, column)), point.values[*row], comma.values[*row]));
  }
  return std::move((mark == ',' ? comma : point).values);
}

std::vector<std::vector<double>> Columns::date_readings(size_t column) const {
  const auto read_with = [&](bool day_first) {
    return read_as(*this, table_, column, [=](std::string_view cell, int64_t) { return parse_date(cell, day_first); });
  };
  const Reading day_first = read_with(true), month_first = read_with(false);
  if (day_first.misfit && month_first.misfit) {
    const std::string_view cell = table_.cell(std::max(*day_first.misfit, *month_first.misfit), column);
    refuse_mixed(table_, column, *day_first.misfit, *month_first.misfit,
                 parse_date(cell, true) || parse_date(cell, false), "date", "the order of day and month");
  }
  if (day_first.misfit || month_first.misfit) return {(day_first.misfit ? month_first : day_first).values};
  if (spelling_.day_first) return {(*spelling_.day_first ? day_first : month_first).values};
  if (!first_difference(day_first.values, month_first.values)) return {day_first.values};
  return {day_first.values, month_first.values};
}

std::vector<double> Columns::dates(size_t column) const {
  std::vector<std::vector<double>> readings = date_readings(column);
  if (readings.size() > 1) {
    const int64_t row = first_difference(readings[0], readings[1]).value_or(0);
    table_.refuse_cell(row, column,
                       format_text("{} may have its day or its month first, and no other date in the column tells "
                                   "which. Write `day_first: true` or `day_first: false`.",
                                   excerpt(table_.cell(row, column))));
  }
  return std::move(readings[0]);
}

}  // namespace lamina::io
