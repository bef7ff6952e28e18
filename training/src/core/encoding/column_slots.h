#pragma once

// The slots that a column has in a model's input: their names, and what a date's parts put into them.

#include <array>
#include <span>

#include "core/encoding/column_encoding.h"

namespace lamina::detail {

/// A cycle of the calendar. Its slots are one-hot for each of its steps, and then the sine and cosine of its phase.
struct CalendarPart {
  std::string_view name;
  int steps;
  /// The number that people give its first step.
  int first_step;
  /// Dates that span fewer days than this do not go round the cycle.
  double least_days;
  /// Where in the cycle a time lies, from 0 to below `steps`. The time is in seconds since 1970.
  double (*place_of)(double seconds);

  int width() const { return steps + 2; }
  void write(double seconds, std::span<float> slots) const;
};

/// The weekday, the month and the hour.
const std::array<CalendarPart, 3>& calendar_parts();
/// Refuses a name that is none of theirs.
const CalendarPart& calendar_part(std::string_view name);

inline int64_t bins_of(const ColumnEncoding& column) { return std::max<int64_t>(std::ssize(column.edges) - 1, 0); }

/// A number that may be a code, such as a shop's, has categories too. This is the name of a value's.
std::string code_name(double value);

/// "size", "size (bin 2)", "day (month 12)", "kind=red", "kind=(other)" and "size (missing)", for a column of this
/// name.
std::vector<std::string> slot_names(const ColumnEncoding& column, const std::string& name);

/// One line for people, such as "number, scaled by median 3.2 and spread 1.4; 16 bins; a flag where it is missing".
std::string description_of(const ColumnEncoding& column);

}  // namespace lamina::detail
