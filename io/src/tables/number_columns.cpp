// A column of numbers, with its decimal mark and its unit.

#include <algorithm>
#include <cmath>

#include "tables/cells.h"
#include "tables/column_reading.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// Also takes a number with the word `unit` behind it.
std::optional<Number> number_in(std::string_view cell, char decimal, std::string_view unit) {
  std::optional<Number> number = parse_number(cell, decimal);
  if (number || unit.empty() || !cell.ends_with(unit)) return number;
  number = parse_number(trimmed(cell.substr(0, cell.size() - unit.size())), decimal);
  return number && number->unit.empty() ? std::optional(Number{number->value, unit}) : std::nullopt;
}

/// A plain number beside $5 is dollars too, but beside 5% it may or may not be a percentage.
bool units_agree(std::string_view one, std::string_view other) {
  return one == other || ((one.empty() || other.empty()) && one != "%" && other != "%");
}

/// A column read with one decimal mark, up to the first cell that does not fit it.
struct NumberReading : ColumnValues {
  std::optional<int64_t> misfit = {};
};

NumberReading read_numbers(const Columns& columns, const Table& table, size_t column, char decimal,
                           const std::optional<std::string>& expected_unit) {
  NumberReading reading = {{.values = {}, .spelling = {.decimal = decimal}}};
  reading.values.reserve(table.rows());
  const std::string unit_word = expected_unit.value_or("");
  std::optional<std::string>& unit = reading.spelling.unit;
  for (int64_t row = 0, row_of_unit = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::optional<Number> number =
        columns.is_missing(cell, ColumnKind::numbers) ? Number{NAN} : number_in(cell, decimal, unit_word);
    if (!number) {
      reading.misfit = row;
      break;
    }
    reading.values.push_back(number->value);
    // Spreadsheets leave the unit off a zero.
    if (std::isnan(number->value) || (number->unit.empty() && number->value == 0) || unit == number->unit) continue;
    if (unit && !units_agree(*unit, number->unit)) refuse_mixed(table, column, row_of_unit, row, "their units");
    if (expected_unit && !units_agree(unit_word, number->unit)) {
      table.refuse_cell(row, column,
                        format_text("{} has another unit than the training data, whose numbers have {}. Write it as "
                                    "they do.",
                                    excerpt(cell), unit_word.empty() ? "none" : excerpt(unit_word)));
    }
    if (unit && number->unit.empty()) continue;
    unit = number->unit;
    row_of_unit = row;
  }
  return reading;
}

ColumnValues read_times_of_day(const Columns& columns, const Table& table, size_t column) {
  ColumnValues read = {.values = {}, .spelling = {.unit = std::string(time_of_day_unit)}};
  read.values.reserve(table.rows());
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::optional<double> hours = columns.is_missing(cell, ColumnKind::numbers) ? NAN : parse_time_of_day(cell);
    if (!hours) refuse_misfit(table, column, row, "time");
    read.values.push_back(*hours);
  }
  return read;
}

/// Which decimal marks some cells can only be read with.
struct ShownMarks {
  bool point = false, comma = false;

  void see(const Table& table, size_t column) {
    for (int64_t row = 0; row < std::min(table.rows(), sampled_cells); ++row) {
      const std::string_view cell = table.cell(row, column);
      const bool with_point = parse_number(cell, '.').has_value(), with_comma = parse_number(cell, ',').has_value();
      point |= with_point && !with_comma;
      comma |= with_comma && !with_point;
    }
  }
  /// 0 for neither or both.
  char only() const { return point == comma ? '\0' : (point ? '.' : ','); }
};

/// The mark that the columns have changed to, unless one of them still shows its expected mark.
char changed_mark(const Table& table, const std::map<size_t, ColumnSpelling>& expected) {
  char changed = 0;
  for (const auto& [column, spelling] : expected) {
    if (spelling.decimal == 0) continue;
    ShownMarks marks;
    marks.see(table, column);
    if (marks.only() == spelling.decimal) return 0;
    if (marks.only() != 0) changed = marks.only();
  }
  return changed;
}

}  // namespace

char Columns::decimal_mark_for(size_t column, std::string_view cell) const {
  if (spelling_.decimal != 0) return spelling_.decimal;
  if (const char mark = expected(column).decimal; mark != 0) {
    if (!changed_mark_) changed_mark_ = changed_mark(table_, expected_);
    return *changed_mark_ != 0 ? *changed_mark_ : mark;
  }
  const bool has_point = cell.find('.') != std::string_view::npos;
  if (has_point && table_.separator() == ',') return '.';
  if (!usual_mark_) {
    ShownMarks marks;
    for (size_t other = 0; other < table_.names().size(); ++other) marks.see(table_, other);
    usual_mark_ = marks.only();
  }
  // Semicolons are the sign of a country that writes a thousand as 1.000.
  const bool may_group = table_.separator() == ';' && table_.names().size() > 1;
  return *usual_mark_ == 0 && has_point && !may_group ? '.' : *usual_mark_;
}

ColumnValues Columns::numbers(size_t column) const {
  const std::optional<std::string> unit = expected(column).unit;
  if (unit == time_of_day_unit) return read_times_of_day(*this, table_, column);
  const auto settled = [&](NumberReading& reading, char decimal) {
    reading.spelling.decimal = decimal;
    for (const double marker : missing_values_) std::ranges::replace(reading.values, marker, NAN);
    return ColumnValues(std::move(reading));
  };
  NumberReading point = read_numbers(*this, table_, column, '.', unit);
  bool has_marks = point.misfit.has_value();
  for (int64_t row = 0; row < table_.rows() && !has_marks; ++row)
    has_marks = table_.cell(row, column).find_first_of(".,") != std::string_view::npos;
  if (!has_marks) return settled(point, spelling_.decimal);

  NumberReading comma = read_numbers(*this, table_, column, ',', unit);
  if (point.misfit && comma.misfit) {
    // The earlier misfit shows how the cells before the later one are written.
    const int64_t row = std::max(*point.misfit, *comma.misfit);
    if (!is_number(table_.cell(row, column))) refuse_misfit(table_, column, row, "number");
    refuse_mixed(table_, column, *point.misfit, *comma.misfit, "their decimal marks");
  }
  if (point.misfit) return settled(comma, ',');
  if (comma.misfit) return settled(point, '.');
  const std::optional<int64_t> row = first_difference(point.values, comma.values);
  if (!row) return settled(point, spelling_.decimal);
  const char mark = decimal_mark_for(column, table_.cell(*row, column));
  if (mark == 0) {
    table_.refuse_cell(*row, column,
                       format_text("{} may be {} or {}, and no other number in the file tells which. Say which mark is "
                                   "the decimal one, as `decimal: \",\"` or `decimal: \".\"`.",
                                   excerpt(table_.cell(*row, column)), point.values[*row], comma.values[*row]));
  }
  return settled(mark == ',' ? comma : point, mark);
}

}  // namespace lamina::io
