#pragma once

// Days, and times that are given in seconds since 1970.

#include <chrono>
#include <cmath>
#include <cstdint>

namespace lamina::detail {

inline constexpr double seconds_an_hour = 3600, seconds_a_day = 86400;

inline std::chrono::sys_days day_of(double seconds) {
  return std::chrono::sys_days(std::chrono::days(static_cast<int64_t>(std::floor(seconds / seconds_a_day))));
}

/// The start of the day.
inline double seconds_of(std::chrono::sys_days day) {
  return static_cast<double>(day.time_since_epoch().count()) * seconds_a_day;
}

}  // namespace lamina::detail
