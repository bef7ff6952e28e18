#include "report/curves.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "report/chart.h"
#include "report/markup.h"

namespace lamina::detail {
namespace {

/// A metric for each of 1,000 classes makes as many logs. The table has them all.
constexpr size_t most_charts = 24;
constexpr size_t most_dots = 40;
constexpr PlotArea curve_area;

struct Point {
  /// From 1, as progress is shown.
  int epoch;
  double value;
};
struct Series {
  std::string name;
  std::vector<Point> points = {};
};
/// Training and validation, either of which may have no points.
struct Pair {
  Series training, validation;
};

bool is_finite(const Point& point) { return std::isfinite(point.value); }

/// The logs of single classes come last.
std::vector<Pair> pairs_of(const NumberedHistory& history) {
  std::vector<Pair> pairs;
  std::map<std::string, size_t> positions;
  for (const auto& [epoch, logs] : history) {
    for (const auto& [name, value] : logs) {
      const bool is_validation = name.starts_with("val_") && positions.contains(name.substr(4));
      const auto [position, is_new] = positions.try_emplace(is_validation ? name.substr(4) : name, pairs.size());
      if (is_new) pairs.push_back({{name}, {"val_" + name}});
      Pair& pair = pairs[position->second];
      // As in history.csv. It also keeps differences of values finite.
      (is_validation ? pair.validation : pair.training).points.push_back({epoch + 1, static_cast<float>(value)});
    }
  }
  std::stable_partition(pairs.begin(), pairs.end(),
                        [](const Pair& pair) { return !pair.training.name.ends_with(']'); });
  return pairs;
}

Scale scale_for(const Pair& pair) {
  double least = INFINITY, greatest = -INFINITY;
  for (const Series* series : {&pair.training, &pair.validation}) {
    for (const Point& point : series->points) {
      least = is_finite(point) ? std::min(least, point.value) : least;
      greatest = is_finite(point) ? std::max(greatest, point.value) : greatest;
    }
  }
  if (least > greatest) least = greatest = 0;
  return {least, greatest, least > 0 && greatest > 300 * least};
}

class Chart {
 public:
  Chart(const Pair& pair, const Stretch& epochs, const std::string& unit)
      : scale_(scale_for(pair)), epochs_(epochs), unit_(unit) {}

  bool is_logarithmic() const { return scale_.is_logarithmic(); }

  std::string axes(std::optional<int> restored) const {
    std::string svg = curve_area.axes(epochs_.ticks(1), scale_.ticks(), unit_);
    if (restored) {
      svg += format_text(R"(<path class="restored" d="M{}V{}"/>)", curve_area.point(epochs_.share_of(*restored), 0),
                         PlotArea::top);
    }
    return svg;
  }

  /// A line through the finite values, and a cross at the top for any other.
  std::string curve(const Series& series, const char* style_class) const {
    const std::vector<Point> points = thinned(series.points);
    std::string line, marks;
    for (size_t i = 0; i < points.size(); ++i) {
      const Point& point = points[i];
      const std::string x = pixel(curve_area.x_of(epochs_.share_of(point.epoch)));
      const std::string title = format_text("<title>{} at {} {}: {}</title>", escaped(series.name), unit_, point.epoch,
                                            with_digits(point.value, 6));
      if (!is_finite(point)) {
        marks +=
            format_text(R"(<path class="cross" d="M{} {}m-4 -4l8 8m0 -8l-8 8">{}</path>)", x, PlotArea::top, title);
        continue;
      }
      const std::string y = pixel(curve_area.y_of(scale_.share_of(point.value)));
      const bool follows = i > 0 && is_finite(points[i - 1]), leads = i + 1 < points.size() && is_finite(points[i + 1]);
      line += format_text("{}{} {}", follows ? "L" : "M", x, y);
      if (points.size() <= most_dots || (!follows && !leads))
        marks += format_text(R"(<circle cx="{}" cy="{}" r="3">{}</circle>)", x, y, title);
    }
    return format_text(R"(<g class="{}"><path class="line" d="{}"/>{}</g>)", style_class, line, marks);
  }

 private:
  /// Keeps the least, the greatest and one non-finite of the points that share a pixel's width.
  static std::vector<Point> thinned(std::span<const Point> points) {
    const size_t share = points.size() / static_cast<size_t>(curve_area.right - PlotArea::left) + 1;
    std::vector<Point> kept;
    for (size_t first = 0; first < points.size(); first += share) {
      const Point *least = nullptr, *greatest = nullptr, *other = nullptr;
      const std::span<const Point> part = points.subspan(first, std::min(share, points.size() - first));
      for (const Point& point : part) {
        if (!is_finite(point)) other = &point;
        if (is_finite(point) && (least == nullptr || point.value < least->value)) least = &point;
        if (is_finite(point) && (greatest == nullptr || point.value >= greatest->value)) greatest = &point;
      }
      for (const Point& point : part) {
        if (&point == least || &point == greatest || &point == other) kept.push_back(point);
      }
    }
    return kept;
  }

  Scale scale_;
  Stretch epochs_;
  std::string unit_;
};

std::string figure_of(const Pair& pair, const NumberedHistory& history, const Outcome& outcome) {
  const Chart chart(pair, {history.front().first + 1.0, history.back().first + 1.0}, outcome.unit);
  const std::string name = escaped(pair.training.name);
  std::string caption = format_text("<b>{}</b>", name), curves = chart.curve(pair.training, "training");
  if (!pair.validation.points.empty()) {
    caption += key_of("training", "training") + key_of("validation", "validation");
    curves += chart.curve(pair.validation, "validation");
  }
  if (chart.is_logarithmic()) caption += " <span>log scale</span>";
  if (!std::ranges::all_of(pair.training.points, is_finite) || !std::ranges::all_of(pair.validation.points, is_finite))
    caption += " <span>× not finite</span>";
  return curve_area.figure(caption, name + " by " + outcome.unit, chart.axes(outcome.restored_epoch) + curves);
}

std::string row_of(const Series& series) {
  if (series.points.empty()) return "";
  std::vector<Point> finite;
  std::ranges::copy_if(series.points, std::back_inserter(finite), is_finite);
  const auto cells = [&](std::vector<Point>::iterator point) -> std::string {
    if (finite.empty()) return "<td>–</td><td>–</td>";
    return format_text("<td>{}</td><td>{}</td>", with_digits(point->value), point->epoch);
  };
  return format_text("<tr><th>{}</th><td>{}</td>{}{}</tr>\n", escaped(series.name),
                     with_digits(series.points.back().value),
                     cells(std::ranges::min_element(finite, {}, &Point::value)),
                     cells(std::ranges::max_element(finite, {}, &Point::value)));
}

}  // namespace

std::string curves_html(const NumberedHistory& history, const Outcome& outcome) {
  const std::string& unit = outcome.unit;
  if (history.empty()) return format_text("<p>No {} has ended.</p>\n", unit);
  const std::vector<Pair> pairs = pairs_of(history);
  std::string figures, rows;
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (i < most_charts) figures += figure_of(pairs[i], history, outcome);
    rows += row_of(pairs[i].training) + row_of(pairs[i].validation);
  }
  std::string note = pairs.size() > most_charts
                         ? format_text("<p>These are {} of {} logs.</p>\n", most_charts, grouped(std::ssize(pairs)))
                         : "";
  if (outcome.restored_epoch) note += format_text("<p>The dotted line marks the restored {}.</p>\n", unit);
  return format_text(
      R"(<div class="charts">{}</div>{}<div class="scroll"><table class="list logs"><thead><tr><th>log</th>)"
      "<th>last</th><th>least</th><th>at {}</th><th>greatest</th><th>at {}</th></tr></thead>\n"
      "<tbody>{}</tbody></table></div>\n",
      figures, note, unit, unit, rows);
}

}  // namespace lamina::detail
