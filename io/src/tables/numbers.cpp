#include <charconv>
#include <cmath>
#include <string>

#include "tables/cells.h"
#include "text/ascii.h"
#include "text/text.h"

namespace lamina::io {
namespace {

constexpr size_t longest_number = 400;

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

/// The first of `choices` that `text` starts with, which is then removed from it.
std::string_view take_prefix(std::string_view& text, std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (!text.starts_with(choice)) continue;
    text.remove_prefix(choice.size());
    return choice;
  }
  return {};
}

std::string_view take_digits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

std::string_view take_unit(std::string_view& text) {
  for (const std::string_view unit : {"$", "€", "£", "¥", "₹", "%"}) {
    const bool is_in_front = text.starts_with(unit);
    if (!is_in_front && !text.ends_with(unit)) continue;
    text = trimmed(text.substr(is_in_front ? unit.size() : 0, text.size() - unit.size()));
    return unit;
  }
  return {};
}

/// Appends the digits before the decimal mark. Groups have three digits; in India, all but the last have two.
bool take_whole_part(std::string_view& text, char decimal, std::string& plain) {
  const std::string_view first = take_digits(text);
  plain += first;
  size_t group = 3;
  for (std::string_view mark, last_mark;
       !(mark = take_prefix(text, {decimal == '.' ? "," : ".", " ", "\u00A0", "\u202F", "\u2009", "'", "’"})).empty();
       last_mark = mark) {
    const std::string_view digits = take_digits(text);
    group = digits.size();
    if (first.empty() || first.size() > 3 || first[0] == '0' || (!last_mark.empty() && mark != last_mark)) return false;
    if (group != 3 && (group != 2 || mark != ",")) return false;
    plain += digits;
  }
  return group == 3;
}

}  // namespace

std::optional<Number> parse_number(std::string_view cell, char decimal) {
  if (decimal == '.') {
    if (const std::optional<double> value = plain_number(cell)) return Number{*value};
  }
  if (cell.size() > longest_number) return {};
  const bool is_bracketed = cell.starts_with('(') && cell.ends_with(')');
  if (is_bracketed) cell = cell.substr(1, cell.size() - 2);
  std::string_view sign = take_prefix(cell, {"-", "+", "−", "–"});
  const std::string_view unit = take_unit(cell);
  if (sign.empty()) sign = take_prefix(cell, {"-", "+", "−", "–"});
  if (is_bracketed && !sign.empty()) return {};

  std::string plain = is_bracketed || (!sign.empty() && sign != "+") ? "-" : "";
  if (!take_whole_part(cell, decimal, plain)) return {};
  if (!take_prefix(cell, {{&decimal, 1}}).empty()) plain.append(".").append(take_digits(cell));
  if (unit == "%") {
    // Dividing by 100 would round a second time.
    plain += "e-2";
  } else if (!take_prefix(cell, {"e", "E"}).empty()) {
    plain.append("e").append(take_prefix(cell, {"-", "+"}));
    plain.append(take_digits(cell));
  }
  const std::optional<double> value = cell.empty() ? plain_number(plain) : std::nullopt;
  return value ? std::optional(Number{*value, unit}) : std::nullopt;
}

}  // namespace lamina::io
