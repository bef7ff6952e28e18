#pragma once

#include <lamina/io/internal/tables.h>

#include "data/samples.h"

namespace lamina::detail {

enum class DateOrder : uint8_t { none, rising, falling };

/// Whether a column of dates, in use or not, only rises, or else whether one only falls.
DateOrder date_order_of(const io::Table& table, const io::Columns& columns);

/// The column that orders a series whose config names none: the first of `candidates` with dates, or else with numbers
/// under a name such as `year`. Without one, refuses a column that suggests that the newest row is first.
std::optional<size_t> find_time(const io::Table& table, const io::Columns& columns,
                                const std::vector<size_t>& candidates, const Source& source);

/// What the time column of a series says.
struct SeriesTimes {
  std::optional<size_t> column = {};
  /// For each row, with NaN for a gap. Dates are seconds since 1970: in UTC, and on the file's own clock.
  std::vector<double> instants = {}, clock = {};
  /// The usual step in this file, or else in training. It is 0 if there is none.
  double step = 0;
  bool is_dated = false, has_day_first = true, is_newest_first = false;
};

/// Refuses times that repeat within one of the `series`, are in no order or have another step than in training, and
/// notes uneven steps.
/// Where the order of the rows shows how the dates are written, `columns` learns that, and in training `encoding` too.
SeriesTimes read_times(const io::Table& table, io::Columns& columns, const std::vector<Ints>& series,
                       Encoding& encoding, Purpose purpose, std::vector<std::string>& notes);

}  // namespace lamina::detail
