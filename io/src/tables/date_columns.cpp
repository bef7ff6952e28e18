// A column of dates, with its order of day and month and its century.

#include <algorithm>
#include <cmath>
#include <set>

#include "tables/cells.h"
#include "tables/column_reading.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// Empty where the cell is missing.
using WrittenDates = std::vector<std::optional<WrittenDate>>;

/// The first of the hundred years around a column's dates. Years of two digits take the century that keeps the column
/// shortest, and of equally short columns the one whose middle is nearest to `usual_middle`.
std::optional<int> first_year_of(const WrittenDates& dates) {
  constexpr int usual_middle = 1990;
  std::set<int> full_years, short_years;
  for (const std::optional<WrittenDate>& date : dates) {
    if (date) (date->has_century ? full_years : short_years).insert(date->year);
  }
  if (full_years.empty() && short_years.empty()) return {};
  const int anchor = full_years.empty() ? usual_middle : *full_years.rbegin();
  std::optional<std::pair<int, int>> best;
  int first_year = 0;
  for (int first = anchor - 100; first <= anchor + 50; ++first) {
    int low = full_years.empty() ? INT32_MAX : *full_years.begin(), high = full_years.empty() ? 0 : anchor;
    for (const int digits : short_years) {
      const int year = first + ((digits - first) % 100 + 100) % 100;
      low = std::min(low, year);
      high = std::max(high, year);
    }
    const int middle = (low + high + 1) / 2;
    const std::pair score(high - low, std::abs(middle - usual_middle));
    if (best && score >= *best) continue;
    best = score;
    first_year = std::max(middle - 50, high - 99);
  }
  return first_year;
}

/// Whether the day is first, if the dates of this kind of order tell.
std::optional<bool> order_shown(const Table& table, size_t column, const WrittenDates& dates, DateOrder order) {
  std::optional<int64_t> day_first, month_first;
  for (int64_t row = 0; row < std::ssize(dates); ++row) {
    const std::optional<WrittenDate>& date = dates[row];
    if (!date || date->order != order) continue;
    if (!day_first && !date->seconds(false)) day_first = row;
    if (!month_first && !date->seconds(true)) month_first = row;
  }
  if (day_first && month_first) refuse_mixed(table, column, *day_first, *month_first, "the order of day and month");
  return day_first || month_first ? std::optional(day_first.has_value()) : std::nullopt;
}

/// The order that is shown by a column's first cells, whatever else they hold.
std::optional<bool> order_sampled(const Table& table, size_t column) {
  for (int64_t row = 0; row < std::min(table.rows(), sampled_cells); ++row) {
    const std::optional<WrittenDate> date = parse_date(table.cell(row, column));
    if (date && date->order == DateOrder::open && (!date->seconds(true) || !date->seconds(false)))
      return date->seconds(true).has_value();
  }
  return {};
}

}  // namespace

std::vector<ColumnValues> Columns::date_readings(size_t column) const {
  WrittenDates dates(table_.rows());
  for (int64_t row = 0; row < table_.rows(); ++row) {
    if (is_missing(table_.cell(row, column), ColumnKind::dates)) continue;
    dates[row] = parse_date(table_.cell(row, column));
    if (!dates[row]) refuse_misfit(table_, column, row, "date");
  }
  ColumnSpelling spelling = expected(column);
  if (!spelling.first_year) spelling.first_year = first_year_of(dates);
  const std::optional<bool> between_dots = order_shown(table_, column, dates, DateOrder::open_between_dots),
                            shown = order_shown(table_, column, dates, DateOrder::open);
  if (spelling_.day_first && spelling_.day_first_covers_dots) spelling.day_first_between_dots = *spelling_.day_first;
  spelling.day_first_between_dots = between_dots.value_or(spelling.day_first_between_dots);

  const auto read_with = [&](std::optional<bool> day_first) {
    ColumnValues reading = {std::vector<double>(dates.size(), NAN), spelling};
    reading.spelling.day_first = day_first;
    for (int64_t row = 0; row < table_.rows(); ++row) {
      const std::optional<WrittenDate>& date = dates[row];
      if (!date) continue;
      const bool has_dots = date->order == DateOrder::open_between_dots;
      const std::optional<double> seconds = date->seconds(
          has_dots ? spelling.day_first_between_dots : day_first.value_or(true), spelling.first_year.value_or(0));
      if (!seconds) refuse_misfit(table_, column, row, "date");
      reading.values[row] = *seconds;
    }
    return reading;
  };
  if (shown || spelling_.day_first) return {read_with(shown ? shown : spelling_.day_first)};
  std::vector<ColumnValues> readings = {read_with(true), read_with(false)};
  if (first_difference(readings[0].values, readings[1].values)) return readings;
  readings.pop_back();
  readings[0].spelling.day_first = between_dots;
  return readings;
}

std::optional<bool> Columns::day_first_for(size_t column) const {
  if (!usual_order_) {
    std::set<bool> orders;
    const bool expects_any =
        std::ranges::any_of(expected_, [](const auto& entry) { return entry.second.day_first.has_value(); });
    bool is_unchanged = false;
    for (size_t other = 0; other < table_.names().size(); ++other) {
      // A model's answer does not depend on columns that it knows nothing of.
      if (expects_any && !expected(other).day_first) continue;
      const std::optional<bool> order = order_sampled(table_, other);
      if (order) orders.insert(*order);
      is_unchanged |= order && order == expected(other).day_first;
    }
    usual_order_ = orders.size() == 1 && !is_unchanged ? std::optional(*orders.begin()) : std::optional<bool>();
  }
  return *usual_order_ ? *usual_order_ : expected(column).day_first;
}

ColumnValues Columns::dates(size_t column) const {
  std::vector<ColumnValues> readings = date_readings(column);
  if (readings.size() == 1) return std::move(readings[0]);
  if (const std::optional<bool> day_first = day_first_for(column)) return std::move(readings[*day_first ? 0 : 1]);
  const int64_t row = first_difference(readings[0].values, readings[1].values).value_or(0);
  table_.refuse_cell(row, column,
                     format_text("{} may have its day or its month first, and no other date in the file tells which. "
                                 "Write `day_first: true` or `day_first: false`.",
                                 excerpt(table_.cell(row, column))));
}

}  // namespace lamina::io
