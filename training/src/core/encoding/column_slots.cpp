#include "core/encoding/column_slots.h"

#include <fmt/format.h>
#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

#include "core/encoding/days.h"

namespace lamina::detail {
namespace {

double place_in_day(double seconds) {
  const auto whole = std::chrono::sys_seconds(std::chrono::seconds(static_cast<int64_t>(std::floor(seconds))));
  return std::chrono::duration<double, std::chrono::hours::period>(whole - day_of(seconds)).count();
}

double place_in_week(double seconds) { return std::chrono::weekday(day_of(seconds)).iso_encoding() - 1.0; }

double place_in_year(double seconds) {
  const std::chrono::year_month_day date(day_of(seconds));
  const auto days = static_cast<unsigned>((date.year() / date.month() / std::chrono::last).day());
  return static_cast<unsigned>(date.month()) - 1.0 + (static_cast<unsigned>(date.day()) - 1.0) / days;
}

std::string scaling_of(const ColumnEncoding& column) {
  if (column.center == 0 && column.scale == 1 && !column.is_clipped) return column.kind + ", as it is";
  if (column.kind == "date") return column.is_clipped ? "date, scaled robustly" : "date, standardized";
  return column.is_clipped
             ? fmt::format("number, scaled by median {:.4g} and spread {:.4g}", column.center, column.scale)
             : fmt::format("number, standardized by mean {:.4g} and deviation {:.4g}", column.center, column.scale);
}

}  // namespace

void CalendarPart::write(double seconds, std::span<float> slots) const {
  const double place = place_of(seconds), phase = 2 * std::numbers::pi * place / steps;
  slots[static_cast<size_t>(place)] = 1;
  slots[steps] = static_cast<float>(std::sin(phase));
  slots[steps + 1] = static_cast<float>(std::cos(phase));
}

const std::array<CalendarPart, 3>& calendar_parts() {
  static constexpr std::array<CalendarPart, 3> parts = {
      {{"weekday", 7, 1, 6, place_in_week}, {"month", 12, 1, 330, place_in_year}, {"hour", 24, 0, 0.9, place_in_day}}};
  return parts;
}

const CalendarPart& calendar_part(std::string_view name) {
  const auto* found = std::ranges::find(calendar_parts(), name, &CalendarPart::name);
  require(found != calendar_parts().end(), "the model's encoding is damaged: a date has no part {}.",
          io::excerpt(name));
  return *found;
}

// Adding 0 makes -0 and 0 alike.
std::string code_name(double value) { return fmt::format("{}", value + 0.0); }

std::vector<std::string> slot_names(const ColumnEncoding& column, const std::string& name) {
  std::vector<std::string> names;
  if (!column.is_category()) names.push_back(name);
  for (int64_t bin = 1; bin <= bins_of(column); ++bin) names.push_back(format_text("{} (bin {})", name, bin));
  for (const std::string& cycle : column.calendar) {
    const CalendarPart& part = calendar_part(cycle);
    for (int step = 0; step < part.steps; ++step)
      names.push_back(format_text("{} ({} {})", name, cycle, part.first_step + step));
    for (const char* wave : {"sin", "cos"}) names.push_back(format_text("{} ({} {})", name, cycle, wave));
  }
  for (const std::string& category : column.categories) names.push_back(format_text("{}={}", name, category));
  if (column.has_rare_slot) names.push_back(name + "=(other)");
  if (column.has_flag) names.push_back(name + " (missing)");
  return names;
}

std::string description_of(const ColumnEncoding& column) {
  const size_t count = column.categories.size();
  std::string text = column.is_category() ? format_text("{} {}, one-hot", count, count == 1 ? "category" : "categories")
                                          : scaling_of(column);
  if (bins_of(column) > 0) text += format_text("; {} bins", bins_of(column));
  for (const std::string& part : column.calendar) text += (&part == column.calendar.data() ? "; " : ", ") + part;
  if (!column.is_category() && count > 0) text += format_text("; {} of its values one-hot", count);
  if (column.has_rare_slot) text += "; one slot for rare ones";
  if (column.has_flag) text += "; a flag where it is missing";
  if (column.weight != 1) text += fmt::format("; weight {:.2g}", column.weight);
  return text;
}

}  // namespace lamina::detail
