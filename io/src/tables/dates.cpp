#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "tables/cells.h"
#include "text/ascii.h"

namespace lamina::io {
namespace {

constexpr size_t longest_date = 64;
constexpr std::array<std::string_view, 12> month_names = {"january",   "february", "march",    "april",
                                                          "may",       "june",     "july",     "august",
                                                          "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> day_names = {"monday", "tuesday",  "wednesday", "thursday",
                                                       "friday", "saturday", "sunday"};

bool is_letter(char c) { return c >= 'a' && c <= 'z'; }

/// From 1; 0 if `word` is none of the names, nor the start of one.
template <size_t Count>
int number_among(const std::array<std::string_view, Count>& names, std::string_view word) {
  for (size_t i = 0; i < Count && word.size() >= 3; ++i) {
    if (names[i].starts_with(word)) return static_cast<int>(i) + 1;
  }
  return 0;
}

struct Digits {
  int value = 0;
  size_t count = 0;
};

Digits take_digits(std::string_view& text, size_t most) {
  Digits digits;
  for (; digits.count < most && !text.empty() && is_digit(text[0]); ++digits.count, text.remove_prefix(1))
    digits.value = 10 * digits.value + (text[0] - '0');
  return digits;
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Seconds after midnight in UTC, of "14:30", "2:30:05.25 pm" or "14:30:00+01:00".
std::optional<double> parse_time(std::string_view text) {
  int hour = take_digits(text, 2).value;
  const Digits minute = take(text, ":") ? take_digits(text, 2) : Digits();
  const Digits second = take(text, ":") ? take_digits(text, 2) : Digits{0, 2};
  double fraction = 0;
  if (take(text, ".") || take(text, ",")) {
    const Digits digits = take_digits(text, 9);
    fraction = digits.value;
    for (size_t i = 0; i < digits.count; ++i) fraction /= 10;
  }
  take(text, " ");
  if (const bool is_late = take(text, "pm"); is_late || take(text, "am")) {
    if (hour > 12) return {};
    hour = hour % 12 + (is_late ? 12 : 0);
    take(text, " ");
  }
  for (const char* zone : {"z", "utc", "gmt"}) take(text, zone);
  int offset = 0;
  if (const bool is_west = take(text, "-"); is_west || take(text, "+")) {
    offset = 60 * take_digits(text, 2).value;
    take(text, ":");
    offset = (offset + take_digits(text, 2).value) * (is_west ? -1 : 1);
  }
  if (!text.empty() || hour > 24 || minute.count != 2 || minute.value > 59 || second.count != 2 || second.value > 60)
    return {};
  return (hour * 60 + minute.value - offset) * 60 + second.value + fraction;
}

struct DateParts {
  std::vector<Digits> numbers;
  int named_month = 0;
  char first_mark = 0;
};

std::optional<DateParts> parts_of(std::string_view text) {
  DateParts parts;
  while (!text.empty()) {
    if (is_digit(text[0])) {
      parts.numbers.push_back(take_digits(text, 5));
      for (const char* ending : {"st", "nd", "rd", "th"}) take(text, ending);
      if (parts.numbers.size() == 1 && !text.empty()) parts.first_mark = text[0];
    } else if (is_letter(text[0])) {
      const std::string_view word =
          text.substr(0, std::find_if_not(text.begin(), text.end(), is_letter) - text.begin());
      const int month = parts.named_month == 0 ? number_among(month_names, word) : 0;
      if (month == 0 && word != "t" && number_among(day_names, word) == 0) return {};
      parts.named_month += month;
      text.remove_prefix(word.size());
    } else if (std::string_view(" ,./-").find(text[0]) != std::string_view::npos) {
      text.remove_prefix(1);
    } else {
      return {};
    }
  }
  return parts;
}

/// Days since 1970.
std::optional<int> day_of(DateParts parts, bool day_first) {
  std::vector<Digits>& numbers = parts.numbers;
  const size_t count = numbers.size() + (parts.named_month != 0 ? 1 : 0);
  if (count < 2 || count > 3 || (parts.named_month == 0 && parts.first_mark == ' ')) return {};
  const bool year_first = numbers[0].count == 4;
  const Digits year = year_first ? numbers.front() : numbers.back();
  numbers.erase(year_first ? numbers.begin() : numbers.end() - 1);
  if (year.count != 4 && (year.count != 2 || count == 2)) return {};
  if (std::any_of(numbers.begin(), numbers.end(), [](const Digits& digits) { return digits.count > 2; })) return {};

  int month = parts.named_month, day = count == 3 ? numbers.back().value : 1;
  if (month == 0) {
    month = numbers[0].value;
    // Nobody puts the month first between dots.
    if (count == 3 && !year_first && (day_first || parts.first_mark == '.')) std::swap(month, day);
  }
  // Years of two digits are 1969 to 2068, as in POSIX.
  const int full_year = year.count == 4 ? year.value : year.value + (year.value < 69 ? 2000 : 1900);
  const std::chrono::year_month_day date{std::chrono::year(full_year), std::chrono::month(month),
                                         std::chrono::day(day)};
  if (!date.ok()) return {};
  return static_cast<int>(std::chrono::sys_days(date).time_since_epoch().count());
}

}  // namespace

std::optional<double> parse_date(std::string_view cell, bool day_first) {
  if (cell.size() > longest_date) return {};
  const std::string text = lower_case(std::string(cell));
  size_t time_start = std::min(text.find(':'), text.size());
  while (time_start < text.size() && time_start > 0 && is_digit(text[time_start - 1])) --time_start;

  const std::optional<DateParts> parts = parts_of(std::string_view(text).substr(0, time_start));
  const std::optional<int> day = parts ? day_of(*parts, day_first) : std::nullopt;
  const std::optional<double> time =
      time_start < text.size() ? parse_time(std::string_view(text).substr(time_start)) : 0;
  return day && time ? std::optional(*day * 86400.0 + *time) : std::nullopt;
}

}  // namespace lamina::io
