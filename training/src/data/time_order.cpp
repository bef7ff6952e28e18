// The column that orders a series, and which way it runs.

#include "data/time_order.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "data/table_file.h"

namespace lamina::detail {
namespace {

constexpr double seconds_an_hour = 3600, seconds_a_day = 86400;

/// How the known times follow each other.
struct TimeOrder {
  std::optional<int64_t> first_rise, first_fall, first_repeat, first_uneven;
  int64_t uneven = 0;
  /// The step that at least two in three are near, or else 0. One step alone may be a weekend.
  double regular_step = 0;
  bool is_mostly_falling = false;

  explicit TimeOrder(const std::vector<double>& times) {
    std::vector<std::pair<double, int64_t>> steps;
    double last = NAN;
    int64_t falls = 0;
    for (int64_t row = 0; row < std::ssize(times); ++row) {
      if (std::isnan(times[row])) continue;
      if (times[row] > last && !first_rise) first_rise = row;
      if (times[row] < last && falls++ == 0) first_fall = row;
      if (times[row] == last && !first_repeat) first_repeat = row;
      if (!std::isnan(last)) steps.emplace_back(std::abs(times[row] - last), row);
      last = times[row];
    }
    if (steps.empty()) return;
    is_mostly_falling = 2 * falls > std::ssize(steps);
    auto by_size = steps;
    std::nth_element(by_size.begin(), by_size.begin() + std::ssize(steps) / 2, by_size.end());
    const double usual = by_size[steps.size() / 2].first;
    for (const auto& [step, row] : steps) {
      // Months and years vary by a tenth at most.
      if (std::abs(step - usual) > usual / 4 && uneven++ == 0) first_uneven = row;
    }
    if (steps.size() > 1 && 3 * uneven <= std::ssize(steps)) regular_step = usual;
  }

  bool is_sorted() const { return !first_rise || !first_fall; }
  int64_t first_disorder() const { return (is_mostly_falling ? first_rise : first_fall).value_or(0); }
  /// Higher for the likelier reading of a column of dates.
  std::pair<int, int64_t> rank() const { return is_sorted() ? std::pair(1, -uneven) : std::pair(0, first_disorder()); }
};

/// Clocks go back between 23:00 and 4:00, in the autumn of either hemisphere.
bool may_end_daylight_saving(double seconds) {
  const double days = std::floor(seconds / seconds_a_day), hour = (seconds - days * seconds_a_day) / seconds_an_hour;
  const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::days(static_cast<int>(days))));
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

bool holds_dates(const io::Columns& columns, size_t column) {
  return columns.holds_compact_dates(column) || columns.kind_of(column) == io::ColumnKind::dates;
}

bool is_named_time(const std::string& name) {
  static const std::set<std::string> names = {"date", "datetime", "day",       "epoch", "period",   "step",
                                              "t",    "time",     "timestamp", "ts",    "unixtime", "year"};
  return names.contains(io::folded(name));
}

/// The order of a column that holds numbers, unless one of them cannot be read.
std::optional<TimeOrder> order_of_numbers(const io::Columns& columns, size_t column) {
  try {
    return TimeOrder(columns.numbers(column).values);
  } catch (const InputError&) {
    // It is refused later, if it is an input.
    return {};
  }
}

/// Such as 2024-Q2, 2024-Q1, 2023-Q4.
bool falls_as_text(const io::Table& table, size_t column) {
  for (int64_t row = 1; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (cell >= table.cell(row - 1, column) || cell.find_first_of("0123456789") == cell.npos) return false;
  }
  return true;
}

/// A later file may give its dates another name.
std::optional<size_t> time_of_later_file(const io::Table& table, const io::Columns& columns, const Encoding& encoding) {
  const Source& source = encoding.source;
  std::set<std::optional<size_t>> used;
  for (const Names* names : {&source.drop, &source.categorical}) {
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

void refuse_disorder(const io::Table& table, size_t time, const TimeOrder& order, bool allows_repeats) {
  if (order.first_repeat && !allows_repeats) {
    table.refuse_cell(*order.first_repeat, time,
                      format_text("the time {} repeats, so the table seems to hold several series, which windows would "
                                  "mix. Give each series its own columns or its own file, or name the column in `drop` "
                                  "to take the rows as they are.",
                                  io::excerpt(table.cell(*order.first_repeat, time))));
  }
  if (order.is_sorted()) return;
  const int64_t row = order.first_disorder();
  table.refuse_cell(row, time,
                    format_text("{} is out of order after {}. Sort the rows by time, or name the column in `drop` to "
                                "take them as they are. Several series need their own columns or files.",
                                io::excerpt(table.cell(row, time)), io::excerpt(table.cell(row - 1, time))));
}

std::string step_text(double step, bool is_dated) {
  if (!is_dated) return format_text("{}", step);
  if (step >= seconds_a_day) return format_text("{} d", step / seconds_a_day);
  if (step >= seconds_an_hour) return format_text("{} h", step / seconds_an_hour);
  return step >= 60 ? format_text("{} min", step / 60) : format_text("{} s", step);
}

/// A window of days is nothing that a model of hours has seen. `orders` has each reading of the column.
void refuse_other_step(const io::Table& table, size_t time, const std::vector<TimeOrder>& orders, size_t best,
                       const Encoding& encoding) {
  const double trained = encoding.time_step, found = orders[best].regular_step;
  const auto fits = [&](const TimeOrder& order) {
    return order.is_sorted() && std::abs(order.regular_step - trained) <= trained / 4;
  };
  if (trained == 0 || found == 0 || std::ranges::any_of(orders, fits)) return;
  table.refuse_cell(1, time,
                    format_text("the step of time is {}, but the model was trained on steps of {}. Resample the rows "
                                "to that step, or train a new model.",
                                step_text(found, encoding.time_is_dated), step_text(trained, encoding.time_is_dated)));
}

}  // namespace

bool has_sorted_dates(const io::Table& table, const io::Columns& columns) {
  const auto is_sorted = [](const io::ColumnValues& reading) {
    const TimeOrder order(reading.values);
    return order.first_rise.has_value() != order.first_fall.has_value();
  };
  for (size_t column = 0; column < table.names().size(); ++column) {
    try {
      if (holds_dates(columns, column) && std::ranges::any_of(columns.date_readings(column), is_sorted)) return true;
    } catch (const InputError&) {
      // A column that is not in use may hold anything.
      continue;
    }
  }
  return false;
}

std::optional<size_t> find_time(const io::Table& table, const io::Columns& columns,
                                const std::vector<size_t>& candidates, const Names& features) {
  constexpr int64_t fewest_falling_rows = 5;
  for (const size_t column : candidates) {
    if (holds_dates(columns, column)) return column;
  }
  std::optional<size_t> falling;
  for (const size_t column : candidates) {
    const std::string& name = table.names()[column];
    const bool holds_numbers = columns.kind_of(column) == io::ColumnKind::numbers;
    const std::optional<TimeOrder> order = holds_numbers ? order_of_numbers(columns, column) : std::nullopt;
    const bool is_sorted = order && order->is_sorted() && (order->first_rise || order->first_fall);
    if (is_sorted && !order->first_repeat && is_named_time(name)) return column;
    const bool falls = is_sorted ? order->first_fall && (is_named_time(name) || order->uneven == 0)
                                 : !holds_numbers && falls_as_text(table, column);
    const auto is_it = [&](const std::string& feature) { return table.find(feature) == column; };
    if (falls && !falling && std::ranges::none_of(features, is_it)) falling = column;
  }
  if (!falling || table.rows() < fewest_falling_rows) return {};
  table.refuse_cell(
      0, *falling,
      format_text("it falls from {} to {}, as time does when the newest row is first. If so, sort the "
                  "rows with the oldest first. If not, name the column in `features` or `drop`.",
                  io::excerpt(table.cell(0, *falling)), io::excerpt(table.cell(table.rows() - 1, *falling))));
}

bool runs_backwards(const io::Table& table, io::Columns& columns, Encoding& encoding, Purpose purpose,
                    std::vector<std::string>& notes) {
  const bool is_first_version = encoding.version == 1;
  std::optional<size_t> found = table.find(encoding.source.time);
  if (!found && !is_first_version && purpose != Purpose::learning) found = time_of_later_file(table, columns, encoding);
  if (!found) return false;
  const size_t time = *found;
  if (purpose != Purpose::learning) columns.expect(time, spelling_from(encoding.time_spelling));

  // Only the order matters, so dates that can be read in two ways are fine if the readings in order agree.
  const bool is_dated = holds_dates(columns, time) || columns.kind_of(time) == io::ColumnKind::text;
  const std::vector<io::ColumnValues> readings =
      is_dated ? columns.date_readings(time) : std::vector(1, columns.numbers(time));
  std::vector<TimeOrder> orders;
  orders.reserve(readings.size());
  for (const io::ColumnValues& reading : readings)
    orders.emplace_back(is_dated ? without_repeated_hours(reading.values) : reading.values);
  const TimeOrder &one = orders.front(), &other = orders.back();
  size_t best = one.rank() >= other.rank() ? 0 : 1;
  bool is_settled = readings.size() == 1 || one.is_sorted() != other.is_sorted();
  if (one.is_sorted() && other.is_sorted() && one.is_mostly_falling != other.is_mostly_falling) {
    best = columns.dates(time).spelling.day_first == true ? 0 : 1;
    is_settled = true;
  }
  const TimeOrder& order = orders[best];
  refuse_disorder(table, time, order, is_first_version);
  if (purpose == Purpose::learning) {
    // Two readings that are both even leave the step open, as 1/1, 1/2, 1/3 may be days or months.
    const bool is_open = !is_settled && one.rank() == other.rank();
    encoding.time_step = is_first_version || is_open ? 0 : order.regular_step;
    encoding.time_is_dated = encoding.time_step > 0 && is_dated;
  } else if (is_dated == encoding.time_is_dated) {
    refuse_other_step(table, time, orders, best, encoding);
  }

  if (purpose == Purpose::learning || is_settled) {
    io::ColumnSpelling spelling = readings[best].spelling;
    if (!is_settled) spelling.day_first.reset();
    if (purpose == Purpose::learning) encoding.time_spelling = saved_from(spelling);
    if (readings.size() > 1) columns.expect(time, std::move(spelling));
  }
  if (order.first_uneven) {
    notes.push_back(format_text(
        "{}: the step of time to row {} is not the usual one (uneven steps: {}). Windows count rows, not time.",
        table.where(*order.first_uneven), table.row_number(*order.first_uneven), order.uneven));
  }
  if (order.first_fall)
    notes.push_back(format_text("{}: the newest row is first, so the rows are reversed.", table.origin()));
  return order.first_fall.has_value();
}

}  // namespace lamina::detail
