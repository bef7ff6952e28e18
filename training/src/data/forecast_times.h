#pragma once

#include "core/base/advice.h"
#include "core/datasets/series_windows.h"

namespace lamina::detail {

/// For each window and then each horizon, the time that its forecast is for, as the file writes times. Past the end of
/// a series it goes on in the series' own steps, and is empty if there are no regular ones. `skipped_weekdays` are the
/// training file's.
std::vector<std::string> forecast_times(const SeriesWindows& windows, const std::vector<int>& skipped_weekdays,
                                        Advice& advice);

}  // namespace lamina::detail
