#pragma once

// What the report draws of a target that is a number.

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/datasets/series_windows.h"

namespace lamina::detail {

struct Regression {
  struct Case {
    float truth, prediction;
  };
  /// From one window, at the first and the last of the horizons.
  struct Forecast {
    int64_t window;
    float nearest, farthest;
  };

  std::string name;
  /// Finite ones, evenly spread over all `case_count`.
  std::vector<Case> cases = {};
  int64_t case_count = 0;

  /// The rest is for a series. `target` is the number among its targets.
  std::shared_ptr<const SeriesWindows> series = {};
  size_t target = 0;
  /// The latest ones of each of the first few series.
  std::vector<std::deque<Forecast>> forecasts = {};
  /// The mean absolute errors at each horizon, of the model and of the trivial answer.
  std::vector<double> errors = {}, trivial_errors = {};
};

/// Predicted against true values.
std::string regressions_html(const std::vector<Regression>& regressions);
/// Forecasts and true values over time. Empty without a series.
std::string forecasts_html(const std::vector<Regression>& regressions);

}  // namespace lamina::detail
