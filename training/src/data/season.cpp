#include "data/season.h"

#include <algorithm>
#include <cmath>

#include "data/date_format.h"
#include "data/time_steps.h"

namespace lamina::detail {
namespace {

constexpr int64_t longest_season = 400;

Ints calendar_seasons(const Encoding& encoding) {
  if (!encoding.time_is_dated) return {};
  const double step = encoding.time_step, days = 7 - static_cast<double>(encoding.skipped_weekdays.size());
  std::vector<double> cycles = {seconds_a_day / step, days * seconds_a_day / step};
  if (step >= 7 * seconds_a_day) cycles = {365.25 * seconds_a_day / step};
  if (const int months = months_in(step); months > 0) cycles = {12.0 / months};
  Ints seasons;
  for (const double cycle : cycles) {
    if (cycle >= 2 && cycle <= longest_season) seasons.push_back(std::llround(cycle));
  }
  return seasons;
}

int64_t median_rows(const std::vector<std::vector<float>>& series) {
  Ints sizes;
  for (const std::vector<float>& values : series) sizes.push_back(std::ssize(values));
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2];
}

/// The shortest lag at which the changes from row to row are clearly correlated, or 0. Changes have no trend.
int64_t season_in_values(const std::vector<std::vector<float>>& series) {
  // So many changes show a season, and more would only take time.
  constexpr int64_t most_changes = 50'000;
  const int64_t lags = std::min(median_rows(series) / 3, longest_season) + 2;
  std::vector<double> correlations(lags);
  int64_t count = 0;
  for (const std::vector<float>& values : series) {
    std::vector<double> changes;
    for (int64_t i = std::max<int64_t>(1, std::ssize(values) - most_changes + count); i < std::ssize(values); ++i)
      changes.push_back(std::isnan(values[i] - values[i - 1]) ? 0 : double{values[i]} - values[i - 1]);
    const auto size = static_cast<double>(changes.size());
    double mean = 0, squares = 0;
    for (const double change : changes) mean += change / size;
    for (double& change : changes) squares += std::pow(change -= mean, 2);
    if (squares == 0) continue;
    count += std::ssize(changes);
    for (int64_t lag = 1; lag < lags; ++lag) {
      double sum = 0;
      for (int64_t i = lag; i < std::ssize(changes); ++i) sum += changes[i] * changes[i - lag];
      correlations[lag] += size * sum / squares;
    }
  }
  Ints peaks;
  double highest = 0;
  for (int64_t lag = 2; lag + 1 < lags; ++lag) {
    // The sums are `count` times the correlation, whose standard error in noise is 1 / √count.
    const double sum = correlations[lag];
    if (sum <= 3.5 * std::sqrt(count) || sum <= correlations[lag - 1] || sum < correlations[lag + 1]) continue;
    peaks.push_back(lag);
    highest = std::max(highest, sum);
  }
  // A season's multiples are about as high as itself.
  const auto first = std::ranges::find_if(peaks, [&](int64_t lag) { return correlations[lag] >= 0.8 * highest; });
  return first != peaks.end() ? *first : 0;
}

}  // namespace

Ints seasons_of(const std::vector<std::vector<float>>& series, const Encoding& encoding) {
  if (Ints seasons = calendar_seasons(encoding); !seasons.empty()) return seasons;
  const int64_t found = season_in_values(series);
  return found > 0 ? Ints{found} : Ints();
}

int window_length_for(const std::vector<std::vector<float>>& series, const Encoding& encoding) {
  constexpr int64_t usual_rows = 16;
  const WindowOptions& window = *encoding.source.window;
  const int64_t farthest = std::ranges::max(window.horizon);
  // A longer window would leave too few to learn from.
  const int64_t most_rows = (median_rows(series) - farthest) / 3;
  int64_t rows = std::max(usual_rows, std::min(2 * farthest, longest_season));
  for (const int64_t season : seasons_of(series, encoding)) {
    if (season < most_rows) rows = std::max(rows, 2 * season + 1);
  }
  return static_cast<int>(std::max<int64_t>(1, std::min(rows, most_rows) / window.sampling_rate));
}

}  // namespace lamina::detail
