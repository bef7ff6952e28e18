// The column that orders a series, and which way it runs.

#include "data/time_order.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "data/date_format.h"
#include "data/series_groups.h"
#include "data/table_file.h"
#include "data/time_steps.h"

namespace lamina::detail {
namespace {

/// From one row of a series to its next one with a time.
struct RowStep {
  int64_t from = 0, to = 0;
};

/// How the known times of each series follow each other.
struct TimeOrder {
  std::optional<RowStep> first_rise, first_fall, first_repeat;
  std::vector<RowStep> uneven;
  /// The step that at least two in three are near, or else 0. One step alone may be a weekend.
  double regular_step = 0;
  bool is_mostly_falling = false;

  TimeOrder(const std::vector<double>& times, const std::vector<Ints>& series) {
    std::vector<RowStep> steps;
    for (const Ints& rows : series) {
      int64_t last = -1;
      for (const int64_t row : rows) {
        if (std::isnan(times[row])) continue;
        if (last >= 0) steps.push_back({last, row});
        last = row;
      }
    }
    if (steps.empty()) return;
    if (series.size() > 1) std::ranges::sort(steps, {}, &RowStep::to);
    std::vector<double> sizes;
    int64_t falls = 0;
    for (const RowStep& step : steps) {
      const double change = times[step.to] - times[step.from];
      std::optional<RowStep>& first = change > 0 ? first_rise : (change < 0 ? first_fall : first_repeat);
      if (!first) first = step;
      falls += change < 0 ? 1 : 0;
      sizes.push_back(std::abs(change));
    }
    is_mostly_falling = 2 * falls > std::ssize(steps);
    std::nth_element(sizes.begin(), sizes.begin() + std::ssize(sizes) / 2, sizes.end());
    const double usual = sizes[sizes.size() / 2];
    for (const RowStep& step : steps) {
      // Months and years vary by a tenth at most.
      if (std::abs(std::abs(times[step.to] - times[step.from]) - usual) > usual / 4) uneven.push_back(step);
    }
    if (steps.size() > 1 && 3 * uneven.size() <= steps.size()) regular_step = usual;
  }

  bool is_sorted() const { return !first_rise || !first_fall; }
  RowStep first_disorder() const { return (is_mostly_falling ? first_rise : first_fall).value_or(RowStep()); }
  /// Higher for the likelier reading of a column of dates.
  std::pair<int, int64_t> rank() const {
    return is_sorted() ? std::pair(1, -std::ssize(uneven)) : std::pair(0, first_disorder().to);
  }
};

/// Clocks go back between 23:00 and 4:00, in the autumn of either hemisphere.
bool may_end_daylight_saving(double seconds) {
  const double hour = (seconds - seconds_of(day_of(seconds))) / seconds_an_hour;
  const std::chrono::year_month_day date(day_of(seconds));
  const auto month = static_cast<unsigned>(date.month());
  return (hour >= 23 || hour < 4) && ((month >= 2 && month <= 4) || (month >= 9 && month <= 11));
}

/// With NaN for the times that come a second time when daylight saving ends, which it does once a year.
std::vector<double> without_repeated_hours(std::vector<double> times) {
  const auto is_known = [](double time) { return !std::isnan(time); };
  const auto first = std::ranges::find_if(times, is_known);
  if (first == times.end()) return times;
  const bool is_reversed = *first > *std::find_if(times.rbegin(), times.rend(), is_known);
  if (is_reversed) std::ranges::reverse(times);
  double latest = -INFINITY, step = INFINITY, repeated_hour = -INFINITY;
  for (double& time : times) {
    if (time > latest) {
      step = time - latest;
      latest = time;
    } else if (latest - time < seconds_an_hour && may_end_daylight_saving(time)) {
      const double hour = std::floor(time / seconds_an_hour) * seconds_an_hour;
      const bool has_hours = std::isinf(step) ? std::fmod(time, seconds_a_day) != 0 : step <= seconds_an_hour;
      if (!has_hours || (hour != repeated_hour && hour - repeated_hour < 300 * seconds_a_day)) continue;
      repeated_hour = hour;
      time = NAN;
    }
  }
  if (is_reversed) std::ranges::reverse(times);
  return times;
}

std::vector<double> without_repeated_hours(std::vector<double> times, const std::vector<Ints>& series) {
  for (const Ints& rows : series) {
    std::vector<double> own;
    own.reserve(rows.size());
    for (const int64_t row : rows) own.push_back(times[row]);
    own = without_repeated_hours(std::move(own));
    for (size_t i = 0; i < rows.size(); ++i) times[rows[i]] = own[i];
  }
  return times;
}

/// The start of each row's quarter or month, if the column holds nothing else.
std::optional<io::ColumnValues> periods_in(const io::Table& table, const io::Columns& columns, size_t column,
                                           const std::vector<Ints>& series) {
  std::vector<double> starts(table.rows(), NAN);
  bool has_centuries = true, has_any = false;
  // Two digits stand for the year that is nearest to the one before.
  int year = 2000;
  for (const Ints& rows : series) {
    for (const int64_t row : rows) {
      if (columns.is_missing(table.cell(row, column), io::ColumnKind::dates)) continue;
      const std::optional<Period> period = parse_period(table.cell(row, column));
      if (!period) return {};
      year = period->has_century ? period->year : year + ((period->year - year) % 100 + 150) % 100 - 50;
      starts[row] = seconds_of(std::chrono::year(year) / std::chrono::month(period->first_month) / 1);
      has_centuries &= period->has_century;
      has_any = true;
    }
  }
  // Jan-24 and Jan-25 are more likely two days than two years.
  if (!has_any || (!has_centuries && TimeOrder(starts, series).regular_step > 100 * seconds_a_day)) return {};
  return io::ColumnValues{std::move(starts)};
}

bool holds_dates(const io::Columns& columns, size_t column) {
  return columns.holds_compact_dates(column) || columns.kind_of(column) == io::ColumnKind::dates;
}

bool is_named_time(const std::string& name) {
  static const std::set<std::string> names = {"date", "datetime", "day",       "epoch", "period",   "step",
                                              "t",    "time",     "timestamp", "ts",    "unixtime", "year"};
  return names.contains(io::folded(name));
}

/// The order of a column that holds numbers, unless one of them cannot be read.
std::optional<TimeOrder> order_of_numbers(const io::Columns& columns, size_t column, const std::vector<Ints>& series) {
  try {
    return TimeOrder(columns.numbers(column).values, series);
  } catch (const InputError&) {
    // It is refused later, if it is an input.
    return {};
  }
}

/// Such as 2024-W02, 2024-W01, 2023-W52.
bool falls_as_text(const io::Table& table, size_t column, const Ints& rows) {
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::string_view cell = table.cell(rows[i], column);
    if (cell >= table.cell(rows[i - 1], column) || cell.find_first_of("0123456789") == cell.npos) return false;
  }
  return true;
}

/// A later file may give its dates another name.
std::optional<size_t> time_of_later_file(const io::Table& table, const io::Columns& columns, const Encoding& encoding) {
  const Source& source = encoding.source;
  std::set<std::optional<size_t>> used;
  for (const Names* names : {&source.drop, &source.categorical, &source.group}) {
    for (const std::string& name : *names) used.insert(table.find(name));
  }
  for (const auto* encodings : {&encoding.features, &encoding.targets}) {
    for (const ColumnEncoding& column : *encodings) used.insert(table.find(column.name));
  }
  for (size_t column = 0; column < table.names().size(); ++column) {
    if (!used.contains(column) && holds_dates(columns, column)) return column;
  }
  if (source.time.empty()) return {};
  refuse_at(table.where(),
            "the table has no column {}, which shows the order of its rows. Add it, or name the column that does, as "
            "`time: COLUMN`.",
            io::excerpt(source.time));
}

void refuse_disorder(const io::Table& table, size_t time, const TimeOrder& order, const Encoding& encoding) {
  const bool has_groups = !encoding.source.group.empty();
  if (order.first_repeat && encoding.version > 1) {
    const auto [from, to] = *order.first_repeat;
    const std::string cell = io::excerpt(table.cell(to, time));
    table.refuse_cell(
        to, time,
        has_groups
            ? format_text("the time {} repeats that of row {}, which is of the same series. Remove one of the "
                          "rows, or add the column that tells them apart to `group`.",
                          cell, table.row_number(from))
            : format_text("the time {} repeats, so the table seems to hold several series, which windows would "
                          "mix. Name the column that tells them apart, as `group: COLUMN`, or name this one in "
                          "`drop` to take the rows as they are. If another column has the time of day, join the two.",
                          cell));
  }
  if (order.is_sorted()) return;
  const auto [from, to] = order.first_disorder();
  table.refuse_cell(
      to, time,
      format_text("{} is out of order after {}{}. Sort the rows by time, or name the column in `drop` to take them as "
                  "they are.{}",
                  io::excerpt(table.cell(to, time)), io::excerpt(table.cell(from, time)),
                  has_groups ? format_text(" in row {}, which is of the same series", table.row_number(from)) : "",
                  has_groups ? "" : " If the table holds several series, name their column as `group: COLUMN`."));
}

std::string step_text(double step, bool is_dated) {
  if (!is_dated) return format_text("{}", step);
  if (step >= seconds_a_day) return format_text("{} d", step / seconds_a_day);
  if (step >= seconds_an_hour) return format_text("{} h", step / seconds_an_hour);
  return step >= 60 ? format_text("{} min", step / 60) : format_text("{} s", step);
}

bool has_step_of_training(const TimeOrder& order, const Encoding& encoding) {
  return order.is_sorted() && std::abs(order.regular_step - encoding.time_step) <= encoding.time_step / 4;
}

/// A window of days is nothing that a model of hours has seen. `orders` has each reading of the column.
void refuse_other_step(const io::Table& table, size_t time, const std::vector<TimeOrder>& orders, size_t best,
                       const Encoding& encoding) {
  const double trained = encoding.time_step, found = orders[best].regular_step;
  const auto fits = [&](const TimeOrder& order) { return has_step_of_training(order, encoding); };
  if (trained == 0 || found == 0 || std::ranges::any_of(orders, fits)) return;
  table.refuse_cell(1, time,
                    format_text("the step of time is {}, but the model was trained on steps of {}. Resample the rows "
                                "to that step, or train a new model.",
                                step_text(found, encoding.time_is_dated), step_text(trained, encoding.time_is_dated)));
}

/// Of a short file's two readings that are both in order, 0 for the day first: the one that is most like training.
size_t reading_like_training(const std::vector<TimeOrder>& orders, size_t best, const Encoding& encoding) {
  const bool first_fits = has_step_of_training(orders[0], encoding);
  if (encoding.time_step > 0 && first_fits != has_step_of_training(orders[1], encoding)) return first_fits ? 0 : 1;
  return encoding.time_spelling.day_first.value_or(best == 0) ? 0 : 1;
}

/// Weekends and nights are no uneven steps in a series that never has rows then.
void note_uneven_steps(const io::Table& table, const SeriesTimes& times, std::vector<RowStep> uneven,
                       const Encoding& encoding, std::vector<std::string>& notes) {
  if (times.is_dated && times.step > 0 && !uneven.empty()) {
    std::vector<double> known = times.clock;
    std::erase_if(known, [](double time) { return std::isnan(time); });
    std::ranges::sort(known);
    known.erase(std::unique(known.begin(), known.end()), known.end());
    const TimeSteps rule = TimeSteps::of(known, times.step, encoding.skipped_weekdays);
    std::erase_if(uneven, [&](const RowStep& step) {
      const auto [earlier, later] = std::minmax(times.clock[step.from], times.clock[step.to]);
      return rule.after(earlier) == later;
    });
  }
  if (uneven.empty()) return;
  notes.push_back(format_text(
      "{}: the step of time to row {} is not the usual one (uneven steps: {}). Windows count rows, not time.",
      table.where(uneven[0].to), table.row_number(uneven[0].to), uneven.size()));
}

}  // namespace

DateOrder date_order_of(const io::Table& table, const io::Columns& columns) {
  DateOrder found = DateOrder::none;
  for (size_t column = 0; column < table.names().size(); ++column) {
    try {
      if (!holds_dates(columns, column)) continue;
      for (const io::ColumnValues& reading : columns.date_readings(column)) {
        const TimeOrder order(reading.values, {numbers_below(table.rows())});
        if (order.first_rise && !order.first_fall) return DateOrder::rising;
        if (order.first_fall && !order.first_rise) found = DateOrder::falling;
      }
    } catch (const InputError&) {
      // A column that is not in use may hold anything.
      continue;
    }
  }
  return found;
}

std::optional<size_t> find_time(const io::Table& table, const io::Columns& columns,
                                const std::vector<size_t>& candidates, const Source& source) {
  constexpr size_t fewest_falling_rows = 5;
  const std::vector<Ints> series = rows_by_group(table, columns, source.group);
  const Ints& longest = *std::ranges::max_element(series, {}, &Ints::size);
  for (const size_t column : candidates) {
    if (holds_dates(columns, column)) return column;
  }
  for (const size_t column : FirstDefaults::apply() ? std::vector<size_t>() : candidates) {
    // Numbers and codes may look like periods by chance, but are then in no order.
    const std::optional<io::ColumnValues> periods = periods_in(table, columns, column, series);
    if (periods && TimeOrder(periods->values, series).regular_step > 0) return column;
  }
  std::optional<size_t> falling;
  for (const size_t column : candidates) {
    const std::string& name = table.names()[column];
    const bool holds_numbers = columns.kind_of(column) == io::ColumnKind::numbers;
    const std::optional<TimeOrder> order = holds_numbers ? order_of_numbers(columns, column, series) : std::nullopt;
    const bool is_sorted = order && order->is_sorted() && (order->first_rise || order->first_fall);
    if (is_sorted && !order->first_repeat && is_named_time(name)) return column;
    const bool falls = is_sorted ? order->first_fall && (is_named_time(name) || order->uneven.empty())
                                 : !holds_numbers && falls_as_text(table, column, longest);
    const auto is_it = [&](const std::string& feature) { return table.find(feature) == column; };
    if (falls && !falling && std::ranges::none_of(source.features, is_it)) falling = column;
  }
  if (!falling || longest.size() < fewest_falling_rows) return {};
  table.refuse_cell(longest.front(), *falling,
                    format_text("it falls from {} to {}, as time does when the newest row is first. If so, sort the "
                                "rows with the oldest first. If not, name the column in `features` or `drop`.",
                                io::excerpt(table.cell(longest.front(), *falling)),
                                io::excerpt(table.cell(longest.back(), *falling))));
}

SeriesTimes read_times(const io::Table& table, io::Columns& columns, const std::vector<Ints>& series,
                       Encoding& encoding, Purpose purpose, std::vector<std::string>& notes) {
  const bool is_first_version = encoding.version == 1;
  std::optional<size_t> found = table.find(encoding.source.time);
  if (!found && !is_first_version && purpose != Purpose::learning) found = time_of_later_file(table, columns, encoding);
  if (!found) return {};
  const size_t time = *found;
  if (purpose != Purpose::learning) columns.expect(time, spelling_from(encoding.time_spelling));

  // A few of the numbers that the model counted in may look like 202401.
  const bool has_counted = purpose != Purpose::learning && encoding.time_step > 0 && !encoding.time_is_dated;
  const std::optional<io::ColumnValues> periods = has_counted ? std::nullopt : periods_in(table, columns, time, series);
  // Dates that can be read in two ways are fine if the readings that are in order agree in their direction.
  const bool is_dated = periods || holds_dates(columns, time) || columns.kind_of(time) == io::ColumnKind::text;
  const std::vector<io::ColumnValues> readings =
      periods ? std::vector(1, *periods)
              : (is_dated ? columns.date_readings(time) : std::vector(1, columns.numbers(time)));
  std::vector<TimeOrder> orders;
  orders.reserve(readings.size());
  for (const io::ColumnValues& reading : readings)
    orders.emplace_back(is_dated ? without_repeated_hours(reading.values, series) : reading.values, series);
  const TimeOrder &one = orders.front(), &other = orders.back();
  size_t best = one.rank() >= other.rank() ? 0 : 1;
  bool is_settled = readings.size() == 1 || one.is_sorted() != other.is_sorted();
  if (one.is_sorted() && other.is_sorted() && one.is_mostly_falling != other.is_mostly_falling) {
    best = columns.dates(time).spelling.day_first == true ? 0 : 1;
    is_settled = true;
  }
  refuse_disorder(table, time, orders[best], encoding);
  if (purpose == Purpose::learning) {
    // Two readings that are both even leave the step open, as 1/1, 1/2, 1/3 may be days or months.
    const bool is_open = !is_settled && one.rank() == other.rank();
    encoding.time_step = is_first_version || is_open ? 0 : orders[best].regular_step;
    encoding.time_is_dated = encoding.time_step > 0 && is_dated;
  } else if (is_dated == encoding.time_is_dated) {
    refuse_other_step(table, time, orders, best, encoding);
    if (!is_settled) best = reading_like_training(orders, best, encoding);
  }

  if (purpose == Purpose::learning || is_settled) {
    io::ColumnSpelling spelling = readings[best].spelling;
    if (!is_settled) spelling.day_first.reset();
    if (purpose == Purpose::learning) encoding.time_spelling = saved_from(spelling);
    if (readings.size() > 1) columns.expect(time, std::move(spelling));
  }

  const TimeOrder& order = orders[best];
  const io::ColumnSpelling& spelling = readings[best].spelling;
  SeriesTimes times = {time, readings[best].values, readings[best].values, order.regular_step, is_dated};
  for (int64_t row = 0; is_dated && !periods && row < table.rows(); ++row)
    times.clock[row] += utc_offset_of(table.cell(row, time));
  if (times.step == 0 && is_dated == encoding.time_is_dated) times.step = encoding.time_step;
  const std::string_view cell = table.cell(table.rows() - 1, time);
  const size_t first_mark = cell.find_first_not_of("0123456789");
  times.has_day_first = first_mark != cell.npos && cell[first_mark] == '.'
                            ? spelling.day_first_between_dots
                            : spelling.day_first.value_or(encoding.time_spelling.day_first.value_or(true));
  times.is_newest_first = order.first_fall.has_value();
  if (purpose == Purpose::learning && is_dated)
    encoding.skipped_weekdays = skipped_weekdays_of(times.clock, encoding.time_step).value_or(std::vector<int>());
  note_uneven_steps(table, times, order.uneven, encoding, notes);
  if (times.is_newest_first)
    notes.push_back(format_text("{}: the newest row is first, so the rows are reversed.", table.origin()));
  return times;
}

}  // namespace lamina::detail
