#include "report/chart.h"

#include <fmt/chrono.h>
#include <lamina/graph/text.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "report/markup.h"

namespace lamina::detail {
namespace {

constexpr int most_steps = 5;

/// 1, 2 or 5 times a power of ten, so that there are at most five steps in `range`.
double step_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / most_steps)));
  for (const double factor : {1, 2, 5}) {
    if (range <= most_steps * factor * power) return factor * power;
  }
  return 10 * power;
}

std::tm date_at(double seconds) { return fmt::gmtime(static_cast<std::time_t>(seconds)); }

/// Months are of unequal length, so they are counted, from the year 0.
std::vector<Tick> month_ticks(const Stretch& time) {
  const auto month_at = [](double seconds) { return (date_at(seconds).tm_year + 1900) * 12 + date_at(seconds).tm_mon; };
  const int first = month_at(time.first), last = month_at(time.last);
  int step = 12 * static_cast<int>(step_for(std::max((last - first) / 12, most_steps)));
  for (const int months : {6, 3, 2, 1}) step = last - first <= (most_steps + 1) * months ? months : step;
  std::vector<Tick> ticks;
  for (int month = first / step * step; month <= last; month += step) {
    std::tm date = {};
    date.tm_year = month / 12 - 1900, date.tm_mon = month % 12, date.tm_mday = 1;
    const double share = time.share_of(static_cast<double>(::timegm(&date)));
    if (share >= 0) ticks.push_back({share, step < 12 ? fmt::format("{:%Y-%m}", date) : to_text(month / 12)});
  }
  return ticks;
}

std::vector<double> multiples_in(const Stretch& stretch, double step) {
  std::vector<double> values;
  const double low = std::ceil(stretch.first / step);
  // The count ends it also where the step is below the numbers' precision.
  for (int i = 0; i <= 2 * most_steps && (low + i) * step <= stretch.last; ++i) values.push_back((low + i) * step);
  return values;
}

}  // namespace

Scale::Scale(double least, double greatest, bool is_logarithmic) : is_logarithmic_(is_logarithmic) {
  least = scaled(least), greatest = scaled(greatest);
  // A level line gets some room, and so does one that moves only by rounding.
  const double room = least == greatest ? (least == 0 ? 1 : std::abs(least) / 10) : std::abs(least) * 1e-5;
  if (greatest - least < room) least -= room, greatest += room;
  step_ = std::max(step_for(greatest - least), is_logarithmic_ ? 1.0 : 0.0);
  low_ = std::floor(least / step_ + 1e-4);
  steps_ = std::max(1, static_cast<int>(std::ceil(greatest / step_ - 1e-4) - low_));
}

double Scale::scaled(double value) const { return is_logarithmic_ ? std::log10(value) : value; }

double Scale::share_of(double value) const { return (scaled(value) / step_ - low_) / steps_; }

std::vector<Tick> Scale::ticks() const {
  std::vector<Tick> ticks;
  for (int i = 0; i <= steps_; ++i) {
    const double tick = (low_ + i) * step_;
    ticks.push_back({static_cast<double>(i) / steps_, with_digits(is_logarithmic_ ? std::pow(10, tick) : tick, 7)});
  }
  return ticks;
}

std::vector<Tick> Stretch::ticks(double least_step) const {
  std::vector<Tick> ticks;
  const double range = std::max(last - first, most_steps * least_step);
  for (const double value : multiples_in(*this, step_for(range > 0 ? range : 1)))
    ticks.push_back({share_of(value), with_digits(value, 10)});
  return ticks;
}

std::vector<Tick> Stretch::date_ticks() const {
  constexpr double minute = 60, hour = 60 * minute, day = 24 * hour;
  for (const double step : {1.0, 5.0, 15.0, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day,
                            2 * day, 7 * day, 14 * day}) {
    if (last - first > most_steps * step) continue;
    const char* form = step >= day ? "{:%Y-%m-%d}" : (step >= minute ? "{:%Y-%m-%d %H:%M}" : "{:%H:%M:%S}");
    std::vector<Tick> ticks;
    for (const double time : multiples_in(*this, step))
      ticks.push_back({share_of(time), fmt::format(fmt::runtime(form), date_at(time))});
    return ticks;
  }
  return month_ticks(*this);
}

std::string PlotArea::point(double across, double up) const { return pixel(x_of(across)) + ' ' + pixel(y_of(up)); }

std::string PlotArea::axes(const std::vector<Tick>& x, const std::vector<Tick>& y, const std::string& x_name) const {
  std::string svg;
  for (const auto& [share, label] : y) {
    svg += format_text(R"(<path class="grid" d="M{}H{}"/><text x="{}" y="{}" text-anchor="end">{}</text>)",
                       point(0, share), right, left - 6, pixel(y_of(share) + 4), label);
  }
  for (const auto& [share, label] : x) {
    svg += format_text(R"(<path class="grid" d="M{}v4"/><text x="{}" y="{}" text-anchor="middle">{}</text>)",
                       point(share, 0), pixel(x_of(share)), bottom + 16, label);
  }
  return svg + format_text(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", x_of(0.5), bottom + 32, x_name);
}

std::string PlotArea::figure(const std::string& caption, const std::string& description, const std::string& svg) const {
  return format_text(
      R"(<figure><figcaption>{}</figcaption><svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{}">)"
      "{}</svg></figure>\n",
      caption, width, bottom + 38, description, svg);
}

std::string pixel(double position) { return to_text(static_cast<float>(std::round(position * 10) / 10)); }

std::string key_of(const char* style_class, const std::string& name) {
  return format_text(R"( <span class="key {}">{}</span>)", style_class, name);
}

}  // namespace lamina::detail
