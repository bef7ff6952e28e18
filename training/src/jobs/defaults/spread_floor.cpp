#include "jobs/defaults/spread_floor.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "data/series_rows.h"

namespace lamina::detail {
namespace {

/// The spreads of one series' windows that are not flat, as they are and as shares of the last value.
struct WindowSpreads {
  std::vector<double> absolute, relative;
  bool has_flat = false;
  /// The size of the latest flat window's value that is not 0, or else 0.
  double flat_level = 0;

  WindowSpreads(const std::vector<float>& values, const WindowOptions& window, int64_t step) {
    const int64_t reach = reach_of(window);
    for (int64_t last = reach; last < std::ssize(values); last += step) {
      double sum = 0, squares = 0, count = 0;
      for (int64_t row = last - reach; row <= last; row += window.sampling_rate) {
        const double change = double{values[row]} - values[last];
        if (std::isnan(change)) continue;
        sum += change;
        squares += change * change;
        count += 1;
      }
      if (count > 1) add(std::sqrt((squares - sum * sum / count) / count), std::abs(values[last]));
    }
  }

  void add(double spread, double level) {
    if (spread > 0) {
      absolute.push_back(spread);
      if (level > 0) relative.push_back(spread / level);
    } else {
      has_flat = true;
      if (level > 0) flat_level = level;
    }
  }
};

double lowest_decile(std::vector<double> values) {
  if (values.empty()) return HUGE_VAL;
  const auto decile = values.begin() + std::ssize(values) / 10;
  std::ranges::nth_element(values, decile);
  return *decile;
}

}  // namespace

SpreadFloor spread_floor_for(const std::vector<std::vector<float>>& series, const WindowOptions& window) {
  // Of a large table, some of the windows tell as much as all.
  constexpr int64_t most_values_read = 20'000'000;
  // `weigh_groups` takes the errors of a series of zeros as they are, so in a large unit they would drown all others.
  constexpr double largest_beside_zeros = 10;
  int64_t rows = 0;
  for (const std::vector<float>& values : series) rows += std::ssize(values);
  const int64_t step = 1 + rows * window.length.value_or(1) / most_values_read;

  SpreadFloor least = {HUGE_VAL, 1};
  bool has_flat = false, has_flat_level = false, has_change = false;
  for (const std::vector<float>& values : series) {
    const WindowSpreads spreads(values, window, step);
    has_flat |= spreads.has_flat;
    has_flat_level |= spreads.flat_level > 0;
    has_change |= !spreads.absolute.empty();
    least.absolute = std::min(least.absolute, lowest_decile(spreads.absolute));
    least.relative = std::min(least.relative, lowest_decile(spreads.relative));
    if (spreads.has_flat && spreads.absolute.empty())
      least.absolute = std::min(least.absolute, spreads.flat_level > 0 ? spreads.flat_level : largest_beside_zeros);
  }
  if (!has_flat || !has_change) return {};
  // Among several series, a flat window's level is all that shows its scale.
  return {least.absolute, series.size() > 1 && has_flat_level ? least.relative : 0};
}

}  // namespace lamina::detail
