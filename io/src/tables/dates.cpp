#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "tables/cells.h"
#include "tables/column_reading.h"
#include "text/ascii.h"

namespace lamina::io {
namespace {

constexpr size_t longest_date = 64;
constexpr std::array<std::string_view, 12> month_names = {"january",   "february", "march",    "april",
                                                          "may",       "june",     "july",     "august",
                                                          "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> day_names = {"monday", "tuesday",  "wednesday", "thursday",
                                                       "friday", "saturday", "sunday"};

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
    } else if (is_letter_of_any_case(text[0])) {
      const std::string_view word =
          text.substr(0, std::find_if_not(text.begin(), text.end(), is_letter_of_any_case) - text.begin());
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

std::optional<WrittenDate> date_of(DateParts parts) {
  std::vector<Digits>& numbers = parts.numbers;
  const size_t count = numbers.size() + (parts.named_month != 0 ? 1 : 0);
  if (count < 2 || count > 3 || (parts.named_month == 0 && parts.first_mark == ' ')) return {};
  const bool year_first = numbers[0].count == 4;
  const Digits year = year_first ? numbers.front() : numbers.back();
  numbers.erase(year_first ? numbers.begin() : numbers.end() - 1);
  if (year.count != 4 && (year.count != 2 || count == 2)) return {};
  if (std::any_of(numbers.begin(), numbers.end(), [](const Digits& digits) { return digits.count > 2; })) return {};

  WrittenDate date = {.year = year.value,
                      .month = parts.named_month != 0 ? parts.named_month : numbers[0].value,
                      .day = count == 3 ? numbers.back().value : 1,
                      .has_century = year.count == 4};
  if (parts.named_month == 0 && count == 3 && !year_first)
    date.order = parts.first_mark == '.' ? DateOrder::open_between_dots : DateOrder::open;
  return date;
}

/// Puts the marks into ISO 8601's basic form: 20240128, 20240128t1430, 20240128143000.
std::string with_iso_marks(std::string text) {
  constexpr size_t date_digits = 8;
  const auto digits_at = [&](size_t start) {
    return std::min(text.find_first_not_of("0123456789", start), text.size()) - start;
  };
  const size_t digits = digits_at(0);
  if (digits != date_digits && digits != date_digits + 4 && digits != date_digits + 6) return text;
  // Other years are more likely the start of a number.
  if (text < "1800" || text >= "2200") return text;
  if (digits > date_digits) text.insert(date_digits, "t");
  if (constexpr size_t time = date_digits + 1; text.size() > time) {
    const size_t time_digits = digits_at(time);
    if (time_digits == 6) text.insert(time + 4, ":");
    if (time_digits == 4 || time_digits == 6) text.insert(time + 2, ":");
  }
  return text.insert(6, "-").insert(4, "-");
}

}  // namespace

std::optional<double> WrittenDate::seconds(bool day_first, int first_year) const {
  const bool is_swapped = day_first && order != DateOrder::known;
  const int full_year = has_century ? year : first_year + ((year - first_year) % 100 + 100) % 100;
  const std::chrono::year_month_day date{std::chrono::year(full_year), std::chrono::month(is_swapped ? day : month),
                                         std::chrono::day(is_swapped ? month : day)};
  if (!date.ok()) return {};
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * 86400 + time;
}

std::optional<WrittenDate> parse_date(std::string_view cell) {
  if (cell.size() > longest_date) return {};
  const std::string text = with_iso_marks(lower_case(std::string(cell)));
  size_t time_start = std::min(text.find(':'), text.size());
  while (time_start < text.size() && time_start > 0 && is_digit(text[time_start - 1])) --time_start;

  const std::optional<DateParts> parts = parts_of(std::string_view(text).substr(0, time_start));
  std::optional<WrittenDate> date = parts ? date_of(*parts) : std::nullopt;
  const std::optional<double> time =
      time_start < text.size() ? parse_time(std::string_view(text).substr(time_start)) : 0;
  if (!date || !time || (!date->seconds(true) && !date->seconds(false))) return {};
  date->time = *time;
  return date;
}

std::optional<double> parse_time_of_day(std::string_view cell) {
  // Without a date, 10:30-11:00 is more likely a span than a time with a zone.
  if (cell.empty() || cell.size() > longest_date || !is_digit(cell[0]) || cell.find_first_of("+-") != cell.npos)
    return {};
  const std::optional<double> seconds = parse_time(lower_case(std::string(cell)));
  return seconds ? std::optional(*seconds / 3600) : std::nullopt;
}

bool is_date(std::string_view cell) {
  const std::optional<WrittenDate> date = parse_date(cell);
  // 1.20.12 is more likely a version.
  return date && (date->order != DateOrder::open_between_dots || date->has_century || date->seconds(true));
}

}  // namespace lamina::io
