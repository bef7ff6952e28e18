#include "data/forecast_times.h"

#include <fmt/format.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "data/date_format.h"
#include "data/time_steps.h"

namespace lamina::detail {
namespace {

/// The times that follow the newest known one of a series, which may be a few rows before its end.
class LaterTimes {
 public:
  LaterTimes(const SeriesWindows& windows, const SeriesWindows::Series& series,
             const std::vector<int>& skipped_weekdays) {
    std::vector<double> known;
    std::vector<std::string_view> cells;
    for (int64_t place = series.first; place < series.end; ++place) {
      if (std::isnan(windows.clock[place])) continue;
      known.push_back(windows.clock[place]);
      cells.emplace_back(windows.times[place]);
      newest_place_ = place;
    }
    if (known.empty() || windows.step == 0) return;
    times_ = {known.back()};
    if (!windows.is_dated) {
      count_on(known, cells, windows.step);
      return;
    }
    // A year of hours shows every form that a column has.
    constexpr size_t most_telling_cells = 9000;
    std::ranges::reverse(cells);
    cells.resize(std::min(cells.size(), most_telling_cells));
    const TimeSteps rule = TimeSteps::of(known, windows.step, skipped_weekdays);
    if (!rule.reproduces_newest(known)) return;
    after_ = [rule](double time) { return rule.after(time); };
    write_ = [format = DateFormat(cells, windows.has_day_first)](double time) { return format.write(time); };
  }

  std::string at(int64_t place) {
    if (!after_) return {};
    while (std::ssize(times_) <= place - newest_place_) times_.push_back(after_(times_.back()));
    return write_(times_[place - newest_place_]);
  }

 private:
  void count_on(const std::vector<double>& known, const std::vector<std::string_view>& cells, double usual_step) {
    // The months of 1990.083 are rounded, so only their mean gives a twelfth.
    double sum = 0, count = 0;
    for (size_t i = 1; i < known.size(); ++i) {
      if (std::abs(known[i] - known[i - 1] - usual_step) > usual_step / 4) continue;
      sum += known[i] - known[i - 1];
      count += 1;
    }
    after_ = [step = count > 0 ? sum / count : usual_step](double time) { return time + step; };
    constexpr int most_decimals = 9;
    int decimals = 0;
    const auto is_written_whole = [&](double time) {
      const double unit = std::pow(10, decimals);
      return std::round(time * unit) / unit == time;
    };
    while (decimals < most_decimals &&
           !(std::ranges::all_of(known, is_written_whole) && std::pow(10, -decimals) <= 1.25 * usual_step))
      ++decimals;
    const auto has = [&](char mark) {
      return std::ranges::any_of(cells, [&](std::string_view cell) { return cell.find(mark) != cell.npos; });
    };
    write_ = [decimals, mark = has(',') && !has('.') ? ',' : '.'](double time) {
      std::string text = fmt::format("{:.{}f}", time, decimals);
      std::ranges::replace(text, '.', mark);
      return text;
    };
  }

  int64_t newest_place_ = 0;
  /// From the newest known time on.
  std::vector<double> times_;
  /// Empty if nothing says how the times go on.
  std::function<double(double)> after_;
  std::function<std::string(double)> write_;
};

}  // namespace

std::vector<std::string> forecast_times(const SeriesWindows& windows, const std::vector<int>& skipped_weekdays,
                                        Advice& advice) {
  std::vector<std::string> times;
  times.reserve(windows.last.size() * windows.horizons.size());
  std::optional<LaterTimes> later;
  bool lacks_any = false;
  for (size_t window = 0; window < windows.last.size(); ++window) {
    const SeriesWindows::Series& series = windows.series[windows.series_of[window]];
    if (window > 0 && windows.series_of[window] != windows.series_of[window - 1]) later.reset();
    for (const int horizon : windows.horizons) {
      const int64_t place = windows.last[window] + horizon;
      if (place < series.end) {
        times.push_back(windows.times[place]);
        continue;
      }
      if (!later) later.emplace(windows, series, skipped_weekdays);
      lacks_any |= times.emplace_back(later->at(place)).empty();
    }
  }
  if (lacks_any)
    advice.push_back(
        format_text("the column {} has no regular step, so it is empty for the forecasts past the last row.",
                    io::excerpt(windows.time_name)));
  return times;
}

}  // namespace lamina::detail
