#include "backends/cpu/conv/patches.h"

#include <algorithm>

namespace lamina::cpu {

bool is_plain_picture_conv(const Volume& volume, const Shape& kernel) {
  const auto is_live = [](const prim::WindowAxis& axis) {
    const LiveTaps taps(axis);
    return taps.first == 0 && taps.end == axis.size;
  };
  return kernel.rank() <= 4 && kernel[kernel.size() - 2] == volume.channels && is_live(volume.y) && is_live(volume.x);
}

Patches::Patches(const Reach& y, const Reach& x, const AxisPhase& y_phase, const AxisPhase& x_phase, int64_t channels)
    : y_(y), x_(x), channels_(channels) {
  for (const AxisPhase::Tap& down : y_phase.taps) {
    for (const AxisPhase::Tap& across : x_phase.taps) taps_.push_back({down.offset, across.offset});
  }
}

bool Patches::is_source() const {
  const auto reads_each = [](const Reach& reach) { return reach.step == 1 && reach.points == reach.length; };
  return taps_.size() == 1 && taps_[0].y == 0 && taps_[0].x == 0 && reads_each(y_) && reads_each(x_);
}

void Patches::copy(const float* source, int64_t row, int64_t rows, int64_t column, int64_t columns, float* to) const {
  const int64_t first_tap = column / channels_, first_channel = column % channels_;
  int64_t across = row % x_.points, down = row / x_.points % y_.points, image = row / x_.points / y_.points;
  for (; rows > 0; --rows) {
    for (int64_t tap = first_tap, channel = first_channel, left = columns; left > 0; ++tap, channel = 0) {
      const int64_t y = down * y_.step + taps_[tap].y, x = across * x_.step + taps_[tap].x;
      const int64_t count = std::min(left, channels_ - channel);
      if (y >= 0 && y < y_.length && x >= 0 && x < x_.length) {
        to = std::copy_n(source + ((image * y_.length + y) * x_.length + x) * channels_ + channel, count, to);
      } else {
        to = std::fill_n(to, count, 0.0F);
      }
      left -= count;
    }
    if (++across < x_.points) continue;
    across = 0;
    if (++down < y_.points) continue;
    down = 0;
    ++image;
  }
}

}  // namespace lamina::cpu
