#include "built_in/lookup/quantiles.h"

#include <algorithm>
#include <cmath>

namespace lamina::detail {

void Quantiles::see(const std::vector<float>& values) {
  constexpr size_t most_waiting = size_t{1} << 24;
  for (const float value : values) {
    if (waiting_.size() == most_waiting) summarize_waiting();
    if (std::isfinite(value)) waiting_.push_back(value);
  }
}

std::vector<double> Quantiles::boundaries(int64_t parts) {
  summarize_waiting();
  std::vector<double> values;
  if (summary_.empty()) return values;
  for (const Point& point : resampled(parts)) values.push_back(static_cast<float>(point.value));
  values.pop_back();
  return values;
}

std::vector<Quantiles::Point> Quantiles::resampled(int64_t parts) const {
  double total = 0;
  for (const Point& point : summary_) total += point.weight;
  const double weight = total / static_cast<double>(parts);
  std::vector<Point> points;
  size_t next = 0;
  double below = 0;
  for (int64_t part = 1; part <= parts; ++part) {
    const double wanted = weight * static_cast<double>(part);
    for (; next + 1 < summary_.size() && below + summary_[next].weight < wanted; ++next) below += summary_[next].weight;
    const double share = std::min((wanted - below) / summary_[next].weight, 1.0);
    points.push_back({std::lerp(summary_[next > 0 ? next - 1 : 0].value, summary_[next].value, share), weight});
  }
  return points;
}

void Quantiles::summarize_waiting() {
  std::ranges::sort(waiting_);
  const double step = std::max(static_cast<double>(waiting_.size()) / (1 / epsilon_), 1.0);
  for (auto i = static_cast<size_t>(step - 1); i < waiting_.size(); i += static_cast<size_t>(step))
    summary_.push_back({waiting_[i], step});
  waiting_.clear();
  std::ranges::sort(summary_, {}, &Point::value);
  if (static_cast<double>(summary_.size()) * epsilon_ >= 1) summary_ = resampled(std::llround(std::ceil(1 / epsilon_)));
}

}  // namespace lamina::detail
