#include "core/datasets/series_windows.h"

#include <algorithm>
#include <cmath>

namespace lamina::detail {

float SeriesWindows::last_value(size_t target, int64_t window) const {
  const int64_t first = series[series_of[window]].first;
  for (int64_t place = last[window] - (std::ranges::min(horizons) == 0 ? 1 : 0); place >= first; --place) {
    if (!std::isnan(values[target][place])) return values[target][place];
  }
  return NAN;
}

}  // namespace lamina::detail
