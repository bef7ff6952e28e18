#include "data/date_format.h"

#include <fmt/format.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace lamina::detail {
namespace {

using DatePart = DateFormat::Part;
using Field = DateFormat::Field;

constexpr std::array<std::string_view, 12> month_words = {"january",   "february", "march",    "april",
                                                          "may",       "june",     "july",     "august",
                                                          "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekday_words = {"sunday",   "monday", "tuesday", "wednesday",
                                                           "thursday", "friday", "saturday"};
constexpr std::string_view all_digits = "0123456789";

bool is_numeral(char c) { return c >= '0' && c <= '9'; }
bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_letter(char c) { return is_capital(c) || (c >= 'a' && c <= 'z'); }
bool holds_number(const Field& field) { return is_numeral(field.text[0]); }

/// The place of the word that `text` spells out or abbreviates.
template <size_t Count>
std::optional<unsigned> place_among(const std::array<std::string_view, Count>& words, const std::string& text) {
  if (text.size() < 3) return {};
  const std::string lower = io::folded(text);
  const auto found = std::ranges::find_if(words, [&](std::string_view word) { return word.starts_with(lower); });
  return found != words.end() ? std::optional<unsigned>(found - words.begin()) : std::nullopt;
}

bool is_compact(std::string_view cell) { return std::min(cell.find_first_not_of(all_digits), cell.size()) >= 6; }

/// Where "+01:00" or "-0500" begins, or else the cell's size.
size_t offset_start(std::string_view cell) {
  const size_t sign = cell.find_last_of("+-");
  return sign != cell.npos && (cell.find(':') < sign || is_compact(cell)) ? sign : cell.size();
}

/// Runs of digits, runs of letters and single marks. The digits of 20240128T1430 are cut into their numbers.
std::vector<Field> runs_of(std::string_view cell) {
  std::vector<Field> runs;
  bool cuts_digits = is_compact(cell);
  for (size_t start = 0, end = 1; start < cell.size(); start = end++) {
    const size_t most_digits = !cuts_digits ? cell.size() : (start == 0 ? 4 : 2);
    while (end < cell.size() && ((is_letter(cell[start]) && is_letter(cell[end])) ||
                                 (is_numeral(cell[start]) && is_numeral(cell[end]) && end - start < most_digits)))
      ++end;
    cuts_digits &= cell[start] != '.' && cell[start] != ',';
    runs.push_back({DatePart::literal, std::string(cell.substr(start, end - start))});
  }
  return runs;
}

/// Names the numbers before the time of day, in the order in which dates are read.
void name_date_numbers(std::vector<Field*> numbers, bool is_quarter, bool names_month, bool day_first) {
  if (numbers.empty()) return;
  const bool is_year_first = numbers[0]->text.size() == 4;
  const auto year = is_year_first ? numbers.begin() : numbers.end() - 1;
  (*year)->part = DatePart::year;
  numbers.erase(year);
  if (numbers.size() == 1)
    numbers[0]->part = is_quarter ? DatePart::quarter : (names_month ? DatePart::day : DatePart::month);
  if (numbers.size() != 2) return;
  if (day_first && !is_year_first) std::swap(numbers[0], numbers[1]);
  numbers[0]->part = DatePart::month;
  numbers[1]->part = DatePart::day;
}

std::vector<Field> fields_of(std::string_view cell, bool day_first) {
  constexpr std::array time_parts = {DatePart::hour, DatePart::minute, DatePart::second};
  const size_t offset = offset_start(cell);
  std::vector<Field> fields = runs_of(cell.substr(0, offset));
  if (offset < cell.size()) fields.push_back({DatePart::literal, std::string(cell.substr(offset))});
  std::vector<Field*> date_numbers;
  size_t time_numbers = 0;
  bool is_quarter = false, names_month = false;
  for (size_t i = 0; i < fields.size(); ++i) {
    Field& field = fields[i];
    if (holds_number(field)) {
      const bool is_time =
          time_numbers > 0 || date_numbers.size() == 3 || (i + 1 < fields.size() && fields[i + 1].text == ":");
      if (!is_time) {
        date_numbers.push_back(&field);
      } else {
        field.part = time_numbers < time_parts.size() ? time_parts[time_numbers++] : DatePart::fraction;
      }
    } else if (is_letter(field.text[0])) {
      const std::string word = io::folded(field.text);
      is_quarter |= word == "q";
      if (word == "am" || word == "pm") field.part = DatePart::half_day;
      if (word == "st" || word == "nd" || word == "rd" || word == "th") field.part = DatePart::ordinal;
      if (place_among(weekday_words, word)) field.part = DatePart::weekday;
      if (place_among(month_words, word)) field.part = DatePart::month_name;
      names_month |= field.part == DatePart::month_name;
    }
  }
  name_date_numbers(std::move(date_numbers), is_quarter, names_month, day_first);
  return fields;
}

/// Whether a field has its long form, as 05 and June have. 12 and May do not tell.
std::optional<bool> is_long_form(const Field& field) {
  if (holds_number(field))
    return field.text.size() == 1 || field.text[0] == '0' ? std::optional(field.text.size() > 1) : std::nullopt;
  const std::string_view name = month_words[place_among(month_words, field.text).value_or(0)];
  return name.size() > 3 ? std::optional(field.text.size() == name.size()) : std::nullopt;
}

std::string in_case_of(const std::string& sample, std::string_view lower) {
  std::string word(lower);
  for (size_t i = 0; i < word.size(); ++i) {
    if (is_capital(sample[i == 0 ? 0 : 1])) word[i] = static_cast<char>(word[i] - 'a' + 'A');
  }
  return word;
}

std::string_view ordinal_ending(unsigned day) {
  constexpr std::array<std::string_view, 4> endings = {"th", "st", "nd", "rd"};
  return day / 10 == 1 || day % 10 > 3 ? endings[0] : endings[day % 10];
}

}  // namespace

std::optional<Period> parse_period(std::string_view cell) {
  constexpr size_t shortest = 6, longest = 8;
  if (cell.size() < shortest || cell.size() > longest) return {};
  // The shape has each number's count of digits, and no marks between the runs: "4q1" for 2024-Q1.
  std::string shape;
  std::vector<int> numbers;
  std::optional<unsigned> named_month;
  for (const Field& run : runs_of(cell)) {
    if (holds_number(run)) {
      shape += std::to_string(run.text.size());
      numbers.push_back(std::stoi(run.text));
    } else if (is_letter(run.text[0])) {
      named_month = place_among(month_words, run.text);
      shape += named_month ? "name" : io::folded(run.text);
    } else if (run.text != "-" && run.text != " " && run.text != "/" && run.text != "_") {
      return {};
    }
  }
  if (shape == "name2" && named_month) return Period{numbers[0], *named_month + 1, false};
  const bool is_year_last = shape == "q14" || shape == "1q4", is_quarter = is_year_last || shape == "4q1";
  if (!is_quarter && shape != "4m1" && shape != "4m2" && (shape != "42" || !is_compact(cell))) return {};
  const int year = numbers[is_year_last ? 1 : 0], number = numbers[is_year_last ? 0 : 1];
  // Other years are more likely the start of a number or of a code.
  if (year < 1800 || year >= 2200 || number < 1 || number > (is_quarter ? 4 : 12)) return {};
  return Period{year, static_cast<unsigned>(is_quarter ? 3 * number - 2 : number)};
}

double utc_offset_of(std::string_view cell) {
  const std::string_view offset = cell.substr(offset_start(cell));
  // The seconds that each digit of +hh:mm stands for.
  constexpr std::array<double, 4> worth = {36000, 3600, 600, 60};
  size_t place = offset.size() == 2 || offset.find(':') == 2 ? 1 : 0;
  double seconds = 0;
  for (const char c : offset) {
    if (is_numeral(c) && place < worth.size()) seconds += (c - '0') * worth[place++];
  }
  return offset.starts_with('-') ? -seconds : seconds;
}

DateFormat::DateFormat(const std::vector<std::string_view>& cells, bool day_first) {
  std::optional<bool> month, day, hour, month_name;
  for (const std::string_view cell : cells) {
    std::vector<Field> fields = fields_of(cell, day_first);
    for (const Field& field : fields) {
      for (const auto& [part, form] :
           {std::pair(Part::month, &month), {Part::day, &day}, {Part::hour, &hour}, {Part::month_name, &month_name}}) {
        if (field.part == part && !*form) *form = is_long_form(field);
      }
    }
    // Spreadsheets leave out the time at midnight.
    if (fields.size() > fields_.size()) fields_ = std::move(fields);
  }
  pads_month_ = month.value_or(day.value_or(true));
  pads_day_ = day.value_or(month.value_or(!has(Part::month_name)));
  pads_hour_ = hour.value_or(pads_day_ && !has(Part::half_day));
  spells_month_out_ = month_name.value_or(false);
}

bool DateFormat::has(Part part) const { return std::ranges::count(fields_, part, &Field::part) > 0; }

std::string DateFormat::write(double seconds) const {
  const auto fraction = std::ranges::find(fields_, Part::fraction, &Field::part);
  // A double has no finer digits of today's seconds than these.
  const double ticks_a_second =
      fraction == fields_.end() ? 1 : std::pow(10, std::min<size_t>(fraction->text.size(), 6));
  const double ticks = std::round(seconds * ticks_a_second), whole = std::floor(ticks / ticks_a_second);
  const std::chrono::sys_days today = day_of(whole);
  const std::chrono::year_month_day date(today);
  const std::chrono::hh_mm_ss time(std::chrono::seconds(static_cast<int64_t>(whole - seconds_of(today))));
  const int year = static_cast<int>(date.year());
  const unsigned month = static_cast<unsigned>(date.month()), day = static_cast<unsigned>(date.day());
  const int64_t hour = time.hours().count();
  const auto number = [](int64_t value, bool is_padded) { return fmt::format("{:0{}}", value, is_padded ? 2 : 1); };
  const auto name = [](const Field& field, std::string_view word, bool is_whole) {
    return in_case_of(field.text, is_whole ? word : word.substr(0, 3));
  };
  const auto text_of = [&](const Field& field) -> std::string {
    switch (field.part) {
      case Part::year: return field.text.size() == 4 ? fmt::format("{:04}", year) : number(year % 100, true);
      case Part::quarter: return number((month + 2) / 3, false);
      case Part::month: return number(month, pads_month_);
      case Part::month_name: return name(field, month_words[month - 1], spells_month_out_);
      case Part::day: return number(day, pads_day_);
      case Part::ordinal: return in_case_of(field.text, ordinal_ending(day));
      case Part::weekday:
        return name(field, weekday_words[std::chrono::weekday(today).c_encoding()], field.text.size() > 5);
      case Part::hour: return number(has(Part::half_day) ? (hour + 11) % 12 + 1 : hour, pads_hour_);
      case Part::minute: return number(time.minutes().count(), true);
      case Part::second: return number(time.seconds().count(), true);
      case Part::fraction:
        return fmt::format("{:.{}f}", ticks / ticks_a_second - whole, std::min<size_t>(field.text.size(), 6))
            .substr(2)
            .append(field.text.size() - std::min<size_t>(field.text.size(), 6), '0');
      case Part::half_day: return in_case_of(field.text, hour < 12 ? "am" : "pm");
      case Part::literal: break;
    }
    return field.text;
  };
  std::string text;
  for (const Field& field : fields_) text += text_of(field);
  return text;
}

}  // namespace lamina::detail
