#include "data/time_steps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "data/date_format.h"

namespace lamina::detail {
namespace {

using DayOfMonth = TimeSteps::DayOfMonth;

int weekday_at(double time) { return static_cast<int>(std::chrono::weekday(day_of(time)).c_encoding()); }
double time_of_day(double time) { return time - seconds_of(day_of(time)); }

/// The rule's day in the month that is `months` after that of `time`, at the same time of day.
double in_later_month(const TimeSteps& rule, double time, int months) {
  using namespace std::chrono;
  const year_month_day date(day_of(time));
  const year_month month = date.year() / date.month() + std::chrono::months(months);
  sys_days result = month / last;
  if (rule.day_of_month == DayOfMonth::same) result = month / std::min(day(rule.same_day), (month / last).day());
  if (rule.day_of_month == DayOfMonth::first_working) result = month / 1;
  const bool avoids_weekends =
      rule.day_of_month == DayOfMonth::first_working || rule.day_of_month == DayOfMonth::last_working;
  while (avoids_weekends && (weekday(result) == Saturday || weekday(result) == Sunday))
    result += days(rule.day_of_month == DayOfMonth::first_working ? 1 : -1);
  return seconds_of(result) + time_of_day(time);
}

int64_t times_explained(const TimeSteps& rule, std::span<const double> times) {
  int64_t count = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    const bool is_monthly = rule.day_of_month != DayOfMonth::none;
    count +=
        (is_monthly ? in_later_month(rule, times[i], 0) == times[i] : i == 0 || rule.after(times[i - 1]) == times[i])
            ? 1
            : 0;
  }
  return count;
}

double on_next_listed_day(const std::vector<unsigned>& days_of_month, double time) {
  using namespace std::chrono;
  const year_month_day date(day_of(time));
  for (year_month month = date.year() / date.month();; month += months(1)) {
    for (const unsigned listed : days_of_month) {
      const year_month_day next = month / std::min(day(listed), (month / last).day());
      if (next > date) return seconds_of(next) + time_of_day(time);
    }
  }
}

/// The days of the month that recur among these times. With `joins_ends`, each month's last day counts as the 31st.
std::vector<unsigned> recurring_days(std::span<const double> times, bool joins_ends) {
  std::map<unsigned, int> rows_by_day;
  for (const double time : times) {
    const std::chrono::year_month_day date(day_of(time));
    const bool is_end = date.day() == (date.year() / date.month() / std::chrono::last).day();
    ++rows_by_day[is_end && joins_ends ? 31 : static_cast<unsigned>(date.day())];
  }
  std::vector<unsigned> days;
  for (const auto& [day, rows] : rows_by_day) {
    if (rows > 1) days.push_back(day);
  }
  return days;
}

std::span<const double> newest_of(std::span<const double> times) {
  constexpr size_t most_times = 40;
  return times.last(std::min(times.size(), most_times));
}

/// Where a time lies in the cycle above the step: its time of day, its day of the month or its month.
double place_in_cycle(double time, double step) {
  if (step < seconds_a_day) return time_of_day(time);
  const std::chrono::year_month_day date(day_of(time));
  return months_in(step) > 0 ? static_cast<unsigned>(date.month()) : static_cast<unsigned>(date.day());
}

}  // namespace

std::optional<std::vector<int>> skipped_weekdays_of(std::span<const double> times, double step) {
  if (step == 0 || step > 1.25 * seconds_a_day) return std::vector<int>();
  std::array<int64_t, 7> rows = {};
  double earliest = INFINITY, latest = -INFINITY;
  for (const double time : times) {
    if (std::isnan(time)) continue;
    ++rows[weekday_at(time)];
    earliest = std::min(earliest, time);
    latest = std::max(latest, time);
  }
  // A weekday that is absent once may have been a holiday.
  if (latest - earliest < 14 * seconds_a_day) return {};
  std::vector<int> skipped;
  for (int weekday = 0; weekday < 7; ++weekday) {
    if (20 * rows[weekday] < std::ranges::max(rows)) skipped.push_back(weekday);
  }
  return skipped;
}

int months_in(double step) {
  constexpr double days_a_month = 365.25 / 12, most_days_off = 4;
  const double days = step / seconds_a_day, months = std::round(days / days_a_month);
  return std::abs(days - months * days_a_month) <= most_days_off ? static_cast<int>(months) : 0;
}

TimeSteps TimeSteps::of(std::span<const double> times, double step, const std::vector<int>& usual_skips) {
  const TimeSteps plain = {step, skipped_weekdays_of(times, step).value_or(usual_skips)};
  // Of rules that explain as much, the first wins.
  std::vector<TimeSteps> rules;
  if (months_in(step) > 0) {
    std::array<int64_t, 32> rows_by_day = {};
    for (const double time : times)
      ++rows_by_day[static_cast<unsigned>(std::chrono::year_month_day(day_of(time)).day())];
    // February cuts a late day short, so the latest of the commonest is meant.
    const auto commonest =
        static_cast<unsigned>(rows_by_day.rend() - std::max_element(rows_by_day.rbegin(), rows_by_day.rend()) - 1);
    for (const DayOfMonth day :
         {DayOfMonth::last, DayOfMonth::same, DayOfMonth::last_working, DayOfMonth::first_working})
      rules.push_back({.step = step, .day_of_month = day, .same_day = commonest});
  }
  rules.push_back(plain);
  if (step < seconds_a_day / 2) {
    const auto [opening, closing] = std::ranges::minmax(times, {}, time_of_day);
    rules.emplace_back(plain).opening_hours = {time_of_day(opening), time_of_day(closing)};
  }
  if (step > 2 * seconds_a_day && months_in(step) == 0) {
    for (const bool joins_ends : {true, false}) {
      const std::vector<unsigned> days = recurring_days(newest_of(times), joins_ends);
      const TimeSteps rule = {.step = step, .days_of_month = days};
      // Some days recur by chance in any series, so this rule is allowed no exception.
      if (days.size() > 1 && times_explained(rule, newest_of(times)) == std::ssize(newest_of(times)))
        rules.push_back(rule);
    }
  }
  std::vector<std::pair<bool, int64_t>> merits;
  merits.reserve(rules.size());
  for (const TimeSteps& rule : rules) merits.emplace_back(rule.reproduces_newest(times), times_explained(rule, times));
  return rules[std::ranges::max_element(merits) - merits.begin()];
}

double TimeSteps::after(double time) const {
  if (day_of_month != DayOfMonth::none) return in_later_month(*this, time, months_in(step));
  if (!days_of_month.empty()) return on_next_listed_day(days_of_month, time);
  double next = time + step;
  if (opening_hours && time_of_day(time) + step > opening_hours->second)
    next = seconds_of(day_of(time)) + seconds_a_day + opening_hours->first;
  for (int day = 0; day < 7 && std::ranges::count(skipped_weekdays, weekday_at(next)) > 0; ++day) next += seconds_a_day;
  return next;
}

bool TimeSteps::reproduces_newest(std::span<const double> times) const {
  constexpr int longest_gap = 1000;
  const double slack = std::min(step / 100, 0.5);
  const std::span<const double> newest = newest_of(times);
  std::map<double, int> absences;
  size_t misses = 0;
  bool is_astray = false;
  double reached = newest[0];
  for (const double time : newest.subspan(1)) {
    // An hour repeats when daylight saving ends.
    if (time <= reached) continue;
    double next = after(reached);
    int absent = 0;
    for (; next < time - slack && absent < longest_gap; ++absent) {
      if (!is_astray) ++absences[place_in_cycle(next, step)];
      next = after(next);
    }
    const bool is_moved = next > time + slack;
    if (is_moved && is_astray) return false;
    is_astray = is_moved;
    if (is_moved || absent > 0) ++misses;
    if (!is_moved) reached = time;
  }
  if (is_astray || 3 * misses > newest.size() - 1) return false;
  if (absences.empty()) return true;
  // What is absent each time, such as a lunch break, is a part of the series that the rule lacks.
  for (const double time : times) absences.erase(place_in_cycle(time, step));
  return std::ranges::none_of(absences, [](const auto& entry) { return entry.second > 2; });
}

}  // namespace lamina::detail
