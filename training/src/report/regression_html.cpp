// Predicted against true values, and a series' forecasts.

#include <lamina/graph/text.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "report/chart.h"
#include "report/markup.h"
#include "report/regression.h"

namespace lamina::detail {
namespace {

/// Both leave room for the last label.
constexpr PlotArea scatter_area = {.right = 332, .bottom = 286}, forecast_area = {.width = 760, .right = 704};
constexpr size_t most_forecast_charts = 6;
constexpr int64_t most_true_points = 1000;

struct ChartLine {
  const char* style_class;
  std::string name;
  /// A point that is not finite leaves a gap.
  std::vector<std::pair<double, double>> points = {};
};

bool is_drawn(const std::pair<double, double>& point) { return std::isfinite(point.first + point.second); }

/// From the least to the greatest of one coordinate.
Stretch range_of(std::span<const ChartLine> lines, double std::pair<double, double>::*coordinate) {
  Stretch range = {INFINITY, -INFINITY};
  for (const ChartLine& line : lines) {
    for (const auto& point : line.points) {
      if (is_drawn(point)) range = {std::min(range.first, point.*coordinate), std::max(range.last, point.*coordinate)};
    }
  }
  return range.first <= range.last ? range : Stretch{0, 0};
}

/// `title` and `x_name` are markup.
std::string line_chart(const PlotArea& area, const std::string& title, const std::vector<ChartLine>& lines,
                       const std::string& x_name, const std::function<std::vector<Tick>(const Stretch&)>& ticks_of) {
  const Stretch x = range_of(lines, &std::pair<double, double>::first);
  const Stretch values = range_of(lines, &std::pair<double, double>::second);
  const Scale y(values.first, values.last);
  std::string caption = format_text("<b>{}</b>", title), svg = area.axes(ticks_of(x), y.ticks(), x_name);
  for (const ChartLine& line : lines) {
    std::string path;
    for (size_t i = 0; i < line.points.size(); ++i) {
      if (!is_drawn(line.points[i])) continue;
      path += (i > 0 && is_drawn(line.points[i - 1]) ? "L" : "M") +
              area.point(x.share_of(line.points[i].first), y.share_of(line.points[i].second));
    }
    if (path.empty()) continue;
    caption += key_of(line.style_class, line.name);
    svg += format_text(R"(<g class="{}"><path class="line" d="{}"/></g>)", line.style_class, path);
  }
  return area.figure(caption, title + " by " + x_name, svg);
}

std::string forecast_chart(const Regression& regression, size_t number) {
  const SeriesWindows& windows = *regression.series;
  const SeriesWindows::Series& series = windows.series[number];
  const std::deque<Regression::Forecast>& forecasts = regression.forecasts[number];
  const auto time_at = [&](int64_t place) {
    return windows.clock.empty() ? static_cast<double>(place - series.first + 1) : windows.clock[place];
  };
  const auto ahead = [](int horizon) { return horizon > 0 ? counted(horizon, "step") + " ahead" : "predicted"; };
  const int nearest = windows.horizons.front(), farthest = windows.horizons.back();

  ChartLine truth = {"truth", "true"}, near = {"training", ahead(nearest)}, far = {"validation", ahead(farthest)};
  const int64_t first = windows.last[forecasts.front().window] + std::min(nearest, farthest);
  const int64_t last = windows.last[forecasts.back().window] + std::max(nearest, farthest);
  for (int64_t place = first; place <= last; place += (last - first) / most_true_points + 1)
    truth.points.emplace_back(time_at(place), windows.values[regression.target][place]);
  for (const Regression::Forecast& forecast : forecasts) {
    const int64_t place = windows.last[forecast.window];
    near.points.emplace_back(time_at(place + nearest), forecast.nearest);
    if (farthest != nearest) far.points.emplace_back(time_at(place + farthest), forecast.farthest);
  }

  const std::string title = regression.name + (series.group.empty() ? "" : " of " + to_text(series.group));
  const std::string x_name = windows.time_name.empty() ? "step" : shortened(windows.time_name, 40);
  return line_chart(forecast_area, escaped(title), {truth, near, far}, escaped(x_name), [&](const Stretch& time) {
    return windows.is_dated ? time.date_ticks() : time.ticks(windows.clock.empty() ? 1 : 0);
  });
}

std::string horizon_chart(const Regression& regression) {
  ChartLine own = {"training", "model"}, trivial = {"validation", "trivial answer"};
  for (size_t i = 0; i < regression.errors.size(); ++i) {
    own.points.emplace_back(regression.series->horizons[i], regression.errors[i]);
    trivial.points.emplace_back(regression.series->horizons[i], regression.trivial_errors[i]);
  }
  for (ChartLine* line : {&own, &trivial}) std::ranges::sort(line->points, {}, &std::pair<double, double>::first);
  return line_chart(scatter_area, "MAE of " + escaped(regression.name), {own, trivial}, "steps ahead",
                    [](const Stretch& horizons) { return horizons.ticks(1); });
}

std::string scatter_chart(const Regression& regression) {
  float least = INFINITY, greatest = -INFINITY;
  for (const auto& [truth, prediction] : regression.cases) {
    least = std::min({least, truth, prediction});
    greatest = std::max({greatest, truth, prediction});
  }
  // With one scale for both, a right prediction lies on the diagonal.
  const Scale scale(least, greatest);
  const PlotArea& area = scatter_area;
  std::string dots;
  for (const auto& [truth, prediction] : regression.cases)
    dots += format_text("M{}h0", area.point(scale.share_of(truth), scale.share_of(prediction)));
  const std::string name = escaped(regression.name);
  const int64_t shown = std::ssize(regression.cases), all = regression.case_count;
  return area.figure(format_text("<b>{}</b> <span>↑ predicted</span> <span>{}{}</span>", name,
                                 shown < all ? grouped(shown) + " of " : "", counted(all, "value")),
                     name + ": predicted against true",
                     area.axes(scale.ticks(), scale.ticks(), "true") +
                         format_text(R"(<path class="diagonal" d="M{}L{}"/><path class="dots" d="{}"/>)",
                                     area.point(0, 0), area.point(1, 1), dots));
}

}  // namespace

std::string regressions_html(const std::vector<Regression>& regressions) {
  std::string figures;
  for (const Regression& regression : regressions) {
    figures += scatter_chart(regression);
    if (regression.errors.size() > 1) figures += horizon_chart(regression);
  }
  return figures.empty() ? "" : format_text("<div class=\"charts\">{}</div>\n", figures);
}

std::string forecasts_html(const std::vector<Regression>& regressions) {
  std::string figures;
  size_t charts = 0, all = 0;
  for (const Regression& regression : regressions) all += regression.series ? regression.series->series.size() : 0;
  // Each target's first series comes before any target's second.
  for (size_t series = 0; series < most_forecast_charts; ++series) {
    for (const Regression& regression : regressions) {
      if (series >= regression.forecasts.size() || regression.forecasts[series].empty()) continue;
      if (charts == most_forecast_charts) break;
      figures += forecast_chart(regression, series);
      ++charts;
    }
  }
  if (figures.empty()) return "";
  return format_text(
      "<p>The latest forecasts{}, each at the time that it is for.</p>"
      "<div class=\"scroll forecast\" tabindex=\"0\">{}</div>\n",
      charts < all ? format_text(" of {} of the {} series", charts, grouped(static_cast<int64_t>(all))) : "", figures);
}

}  // namespace lamina::detail
