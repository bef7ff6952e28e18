#pragma once

// Which time follows which in a series of dates. Times are seconds since 1970, on the file's own clock.

#include <optional>
#include <span>
#include <vector>

namespace lamina::detail {

/// The weekdays, with Sunday as 0, on which a series of days or shorter steps has next to no rows. Nothing if it is too
/// short to tell. The times may be in any order, and NaN.
std::optional<std::vector<int>> skipped_weekdays_of(std::span<const double> times, double step);

/// The whole months that a step stands for, or 0.
int months_in(double step);

/// A rule that gives a series' next time.
struct TimeSteps {
  /// Where in its month a row lies, if the step is one of months.
  enum class DayOfMonth : unsigned char { none, last, same, last_working, first_working };

  double step = 0;
  std::vector<int> skipped_weekdays = {};
  DayOfMonth day_of_month = DayOfMonth::none;
  unsigned same_day = 1;
  /// The first and the last time of each day, in seconds, if the nights have no rows.
  std::optional<std::pair<double, double>> opening_hours = {};
  /// The rising days of each month that have a row, if there are several. A short month cuts a late one to its last.
  std::vector<unsigned> days_of_month = {};

  /// The rule that explains most of these rising times, whose usual distance is `step`. `usual_skips` are the weekdays
  /// to skip if the times are too few to tell. A rule that reproduces the newest times comes before any that does not.
  static TimeSteps of(std::span<const double> times, double step, const std::vector<int>& usual_skips);
  double after(double time) const;
  /// Whether the rule leads through the newest of these times. A few may be absent, or moved as by a holiday.
  bool reproduces_newest(std::span<const double> times) const;
};

}  // namespace lamina::detail
