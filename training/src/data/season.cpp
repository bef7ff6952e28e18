#include "data/season.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

/// How the changes from row to row behave, in standard errors of what a random walk would show. Each series counts by
/// its rows, whatever its scale.
struct ChangeScores {
  double drift = 0;
  /// The autocorrelation at each lag below `lags`.
  std::vector<double> correlations;

  ChangeScores(const std::vector<std::vector<float>>& series, int64_t lags) : correlations(lags) {
    // So many changes show a season, and more would only take time.
    constexpr int64_t most_changes = 50'000;
    int64_t count = 0;
    for (const std::vector<float>& values : series) {
      std::vector<double> changes;
      for (int64_t i = std::max<int64_t>(1, std::ssize(values) - most_changes + count); i < std::ssize(values); ++i)
        changes.push_back(std::isnan(values[i] - values[i - 1]) ? 0 : double{values[i]} - values[i - 1]);
      count += add(changes) ? std::ssize(changes) : 0;
    }
    const double standard_error = std::sqrt(std::max<int64_t>(count, 1));
    drift /= standard_error;
    for (double& correlation : correlations) correlation /= standard_error;
  }

  /// False for a constant series.
  bool add(std::vector<double> changes) {
    const auto size = static_cast<double>(changes.size());
    double sum = 0, squares = 0, centered_squares = 0;
    for (const double change : changes) {
      sum += change;
      squares += change * change;
    }
    if (squares == 0) return false;
    for (double& change : changes) {
      change -= sum / size;
      centered_squares += change * change;
    }
    // The floor keeps one straight line from speaking for all series.
    drift += sum / std::sqrt(std::max(centered_squares / std::max(size - 1, 1.0), squares / size / 4));
    for (int64_t lag = 1; centered_squares > 0 && lag < std::min(std::ssize(correlations), std::ssize(changes)); ++lag)
      correlations[lag] +=
          size / centered_squares * std::inner_product(changes.begin() + lag, changes.end(), changes.begin(), 0.0);
    return true;
  }
};

/// By how many standard errors the series move less over `lag` rows than random walks would, whose variance grows with
/// the lag. This is the variance ratio test, and it sees smooth seasons and slow returns, which single changes hide.
double return_score(const std::vector<std::vector<float>>& series, int64_t lag) {
  double ratios = 0, count = 0;
  for (const std::vector<float>& values : series) {
    const auto mean_square_over = [&](int64_t rows) {
      double squares = 0, known = 0;
      for (int64_t i = rows; i < std::ssize(values); ++i) {
        const double change = double{values[i]} - values[i - rows];
        squares += std::isnan(change) ? 0 : change * change;
        known += std::isnan(change) ? 0 : 1;
      }
      return std::pair(squares / std::max(known, 1.0), known);
    };
    const auto [far, pairs] = mean_square_over(lag);
    const double near = mean_square_over(1).first;
    if (near == 0) continue;
    ratios += pairs * far / (static_cast<double>(lag) * near);
    count += pairs;
  }
  const auto q = static_cast<double>(lag);
  return count > 0 ? -std::log(ratios / count) / std::sqrt(2 * (2 * q - 1) * (q - 1) / (3 * q * count)) : 0;
}

/// The shortest lag at which the changes are clearly correlated, or 0. Unlike the values, they have no trend.
int64_t season_in_values(const std::vector<std::vector<float>>& series) {
  // Noise passes this at any of 400 lags in about one series of 80.
  constexpr double least_score = 4;
  const std::vector<double> scores =
      ChangeScores(series, std::min(median_rows(series, 1) / 3, longest_season) + 2).correlations;
  Ints peaks;
  double highest = 0;
  for (int64_t lag = 2; lag + 1 < std::ssize(scores); ++lag) {
    if (scores[lag] <= least_score || scores[lag] <= scores[lag - 1] || scores[lag] < scores[lag + 1]) continue;
    peaks.push_back(lag);
    highest = std::max(highest, scores[lag]);
  }
  // A season's multiples are about as high as itself.
  const auto first = std::ranges::find_if(peaks, [&](int64_t lag) { return scores[lag] >= 0.8 * highest; });
  return first != peaks.end() ? *first : 0;
}

}  // namespace

int64_t median_rows(const std::vector<std::vector<float>>& series, int64_t too_few) {
  Ints sizes;
  for (const std::vector<float>& values : series) sizes.push_back(std::ssize(values));
  std::erase_if(sizes, [&](int64_t size) { return size <= too_few; });
  std::ranges::sort(sizes);
  return sizes.empty() ? too_few : sizes[sizes.size() / 2];
}

double evidence_of_pattern(const std::vector<std::vector<float>>& series, const Encoding& encoding) {
  // Random walks seldom score above the first, and hardly ever above the second.
  constexpr double no_evidence = 2.5, full_evidence = 3.75;
  // Real series have a season far more often than a pattern at the second or third lag alone, so it needs less proof.
  constexpr double head_start = 0.5;
  const Ints seasons = seasons_of(series, encoding);
  const ChangeScores scores(series, std::max<int64_t>(3, seasons.empty() ? 0 : seasons.back()) + 1);
  const std::vector<double>& by_lag = scores.correlations;
  double score = std::max({std::abs(scores.drift), std::abs(by_lag[1]), std::abs(by_lag[2]) - head_start,
                           std::abs(by_lag[3]) - head_start});
  for (const int64_t season : seasons)
    score = std::max({score, by_lag[season] + head_start, return_score(series, season)});
  constexpr int64_t slow_rows = 8;
  score = std::max(score, return_score(series, slow_rows));
  return std::clamp((score - no_evidence) / (full_evidence - no_evidence), 0.0, 1.0);
}

Ints seasons_of(const std::vector<std::vector<float>>& series, const Encoding& encoding) {
  if (Ints seasons = calendar_seasons(encoding); !seasons.empty()) return seasons;
  const int64_t found = season_in_values(series);
  return found > 0 ? Ints{found} : Ints();
}

int window_length_for(const std::vector<std::vector<float>>& series, const Encoding& encoding) {
  constexpr int64_t usual_rows = 16;
  const WindowOptions& window = *encoding.source.window;
  const int64_t farthest = std::ranges::max(window.horizon);
  // A longer window would leave too few to learn from. It takes two rows to show a change.
  const int64_t usable_rows = median_rows(series, farthest + 1) - farthest,
                most_rows = std::max(usable_rows / 3, std::min<int64_t>(usable_rows, 2));
  int64_t rows = std::max(usual_rows, std::min(2 * farthest, longest_season));
  int64_t season_rows = 0;
  for (const int64_t season : seasons_of(series, encoding)) {
    if (season < most_rows) rows = std::max(rows, 2 * season + 1);
    // To see one whole season is worth more than some more windows.
    if (season_rows == 0 && season < 2 * usable_rows / 3) season_rows = season + 1;
  }
  return static_cast<int>(
      std::max<int64_t>(1, std::max(std::min(rows, most_rows), season_rows) / window.sampling_rate));
}

}  // namespace lamina::detail
