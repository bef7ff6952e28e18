#pragma once

// Where the windows of a series lie: for the dates of forecasts, for the trivial answer and for figures.

#include <lamina/graph/tensor.h>

#include <string>
#include <vector>

namespace lamina::detail {

/// A "place" numbers the rows that the windows and their targets span: series after series, each with its oldest row
/// first. A window is a row of the dataset, and its target for the horizon h lies at the place `last[window] + h`. Only
/// when predicting may that be past the `end` of its series.
struct SeriesWindows {
  struct Series {
    /// Its cell in each of the `group_names`.
    std::vector<std::string> group;
    int64_t first = 0, end = 0;
  };

  std::vector<int> horizons = {};
  /// The names of the columns. Either is empty if the table has no such column.
  std::string time_name = {};
  std::vector<std::string> group_names = {};
  std::vector<Series> series = {};

  /// For each window, the place of its last row and the number of its series.
  Ints last = {}, series_of = {};

  /// For each place, its time as the file writes it. Empty without a time column.
  std::vector<std::string> times = {};
  /// The same as numbers, with NaN for a gap. Dates are seconds since 1970 on the file's own clock.
  std::vector<double> clock = {};
  bool is_dated = false, has_day_first = true;
  /// The usual distance between those numbers, or 0 if there is none.
  double step = 0;
  /// For each target and place, the number or the class's number, with NaN for a gap. Empty when predicting.
  std::vector<std::vector<float>> values = {};

  /// The trivial forecast: the target's latest value at or before the window's last row, or NaN if there is none.
  /// With a horizon of 0 that row holds the answer itself, so the search begins one row earlier.
  float last_value(size_t target, int64_t window) const;
};

}  // namespace lamina::detail
