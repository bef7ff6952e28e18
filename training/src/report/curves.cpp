#include "report/curves.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "report/markup.h"

namespace lamina::detail {
namespace {

/// A metric for each of 1,000 classes makes as many logs. The table has them all.
constexpr size_t most_charts = 24;
constexpr size_t most_dots = 40;
constexpr double chart_width = 360, chart_height = 210, left = 58, right = 346, top = 12, bottom = 172;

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

/// 1, 2 or 5 times a power of ten, so that there are at most five steps in `range`.
double step_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (range <= 5 * factor * power) return factor * power;
  }
  return 10 * power;
}

std::string pixel(double position) { return to_text(static_cast<float>(std::round(position * 10) / 10)); }

class Chart {
 public:
  Chart(const Pair& pair, int first_epoch, int last_epoch, const char* unit)
      : first_epoch_(first_epoch), last_epoch_(last_epoch), unit_(unit) {
    double least = INFINITY, greatest = -INFINITY;
    for (const Series* series : {&pair.training, &pair.validation}) {
      for (const Point& point : series->points) {
        least = is_finite(point) ? std::min(least, point.value) : least;
        greatest = is_finite(point) ? std::max(greatest, point.value) : greatest;
      }
    }
    if (least > greatest) least = greatest = 0;
    is_logarithmic_ = least > 0 && greatest > 300 * least;
    least = scaled(least), greatest = scaled(greatest);
    // A level line gets some room, and so does one that moves only by rounding.
    const double room = least == greatest ? (least == 0 ? 1 : std::abs(least) / 10) : std::abs(least) * 1e-5;
    if (greatest - least < room) least -= room, greatest += room;
    step_ = std::max(step_for(greatest - least), is_logarithmic_ ? 1.0 : 0.0);
    low_ = std::floor(least / step_ + 1e-4);
    steps_ = std::max(1, static_cast<int>(std::ceil(greatest / step_ - 1e-4) - low_));
  }

  bool is_logarithmic() const { return is_logarithmic_; }

  std::string axes() const {
    std::string svg;
    for (int i = 0; i <= steps_; ++i) {
      const double tick = (low_ + i) * step_, y = bottom - (bottom - top) * i / steps_;
      svg += format_text(R"(<path class="grid" d="M{} {}H{}"/><text x="{}" y="{}" text-anchor="end">{}</text>)", left,
                         pixel(y), right, left - 6, pixel(y + 4),
                         with_digits(is_logarithmic_ ? std::pow(10, tick) : tick, 7));
    }
    const auto stride = static_cast<int64_t>(step_for(std::max(5, last_epoch_ - first_epoch_)));
    for (int64_t epoch = (first_epoch_ + stride - 1) / stride * stride; epoch <= last_epoch_; epoch += stride) {
      svg +=
          format_text(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", pixel(x_of(epoch)), bottom + 16, epoch);
    }
    return svg + format_text(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (left + right) / 2,
                             chart_height - 6, unit_);
  }

  /// A line through the finite values, and a cross at the top for any other.
  std::string curve(const Series& series, const char* style_class) const {
    const std::vector<Point> points = thinned(series.points);
    std::string line, marks;
    for (size_t i = 0; i < points.size(); ++i) {
      const Point& point = points[i];
      const std::string x = pixel(x_of(point.epoch));
      const std::string title = format_text("<title>{} at {} {}: {}</title>", escaped(series.name), unit_, point.epoch,
                                            with_digits(point.value, 6));
      if (!is_finite(point)) {
        marks += format_text(R"(<path class="cross" d="M{} {}m-4 -4l8 8m0 -8l-8 8">{}</path>)", x, top, title);
        continue;
      }
      const std::string y = pixel(y_of(point.value));
      const bool follows = i > 0 && is_finite(points[i - 1]), leads = i + 1 < points.size() && is_finite(points[i + 1]);
      line += format_text("{}{} {}", follows ? "L" : "M", x, y);
      if (points.size() <= most_dots || (!follows && !leads))
        marks += format_text(R"(<circle cx="{}" cy="{}" r="3">{}</circle>)", x, y, title);
    }
    return format_text(R"(<g class="{}"><path class="line" d="{}"/>{}</g>)", style_class, line, marks);
  }

 private:
  double scaled(double value) const { return is_logarithmic_ ? std::log10(value) : value; }
  double y_of(double value) const { return bottom - (bottom - top) * (scaled(value) / step_ - low_) / steps_; }
  double x_of(int64_t epoch) const {
    if (last_epoch_ == first_epoch_) return (left + right) / 2;
    return left + (right - left) * static_cast<double>(epoch - first_epoch_) / (last_epoch_ - first_epoch_);
  }

  /// Keeps the least, the greatest and one non-finite of the points that share a pixel's width.
  static std::vector<Point> thinned(std::span<const Point> points) {
    const size_t share = points.size() / static_cast<size_t>(right - left) + 1;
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

  int first_epoch_, last_epoch_;
  const char* unit_;
  bool is_logarithmic_ = false;
  /// The lowest line of the grid is at `low_ * step_`.
  double step_ = 1, low_ = 0;
  int steps_ = 1;
};

std::string figure_of(const Pair& pair, const NumberedHistory& history, const char* unit) {
  const Chart chart(pair, history.front().first + 1, history.back().first + 1, unit);
  const std::string name = escaped(pair.training.name);
  std::string caption = format_text("<b>{}</b>", name), curves = chart.curve(pair.training, "training");
  if (!pair.validation.points.empty()) {
    caption += R"( <span class="key training">training</span> <span class="key validation">validation</span>)";
    curves += chart.curve(pair.validation, "validation");
  }
  if (chart.is_logarithmic()) caption += " <span>log scale</span>";
  if (!std::ranges::all_of(pair.training.points, is_finite) || !std::ranges::all_of(pair.validation.points, is_finite))
    caption += " <span>× not finite</span>";
  return format_text(
      R"(<figure><figcaption>{}</figcaption><svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{} by {}">)"
      "{}{}</svg></figure>\n",
      caption, chart_width, chart_height, name, unit, chart.axes(), curves);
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

std::string curves_html(const NumberedHistory& history, const char* unit) {
  if (history.empty()) return format_text("<p>No {} has ended.</p>\n", unit);
  const std::vector<Pair> pairs = pairs_of(history);
  std::string figures, rows;
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (i < most_charts) figures += figure_of(pairs[i], history, unit);
    rows += row_of(pairs[i].training) + row_of(pairs[i].validation);
  }
  const std::string note = pairs.size() > most_charts ? format_text("<p>These are {} of {} logs.</p>\n", most_charts,
                                                                    grouped(std::ssize(pairs)))
                                                      : "";
  return format_text(
      R"(<div class="charts">{}</div>{}<div class="scroll"><table class="list logs"><thead><tr><th>log</th>)"
      "<th>last</th><th>least</th><th>at {}</th><th>greatest</th><th>at {}</th></tr></thead>\n"
      "<tbody>{}</tbody></table></div>\n",
      figures, note, unit, unit, rows);
}

}  // namespace lamina::detail
