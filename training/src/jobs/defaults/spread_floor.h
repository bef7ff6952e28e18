#pragma once

// The default forecaster's unit is a window's spread, so only a floor under it lets a forecast leave a flat window.

#include <lamina/training/sources.h>

#include <vector>

namespace lamina::detail {

/// The unit is at least `absolute`, and at least `relative` times the size of the last value. Either may be 0.
struct SpreadFloor {
  double absolute = 0, relative = 0;
};

/// `series` has the target's training values, with NaN for gaps. The model cannot tell series apart, so the floor lies
/// below most windows of each. There is none if no window is flat, since training then says nothing of what follows
/// one.
SpreadFloor spread_floor_for(const std::vector<std::vector<float>>& series, const WindowOptions& window);

}  // namespace lamina::detail
