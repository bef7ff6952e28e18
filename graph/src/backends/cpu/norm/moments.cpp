#include "backends/cpu/norm/moments.h"

#include <algorithm>

#include "backends/cpu/simd/normalize.h"

namespace lamina::cpu {

Moments::Moments(std::vector<int64_t> bounds, int64_t channels, double epsilon, ScratchLayout& layout)
    : bounds_(std::move(bounds)),
      channels_(channels),
      epsilon_(static_cast<float>(epsilon)),
      shifts_(layout.add(channels, slices())),
      sums_(layout.add(channels, slices())),
      sums_of_squares_(layout.add(channels, slices())),
      totals_(layout.add<double>(channels, 2)),
      merging_(channels, 3 * slices(), 16) {}

void Moments::measure(const float* x, int64_t slice, int64_t first_channel, int64_t channels,
                      std::byte* scratch) const {
  shifted_sums(
      {x + bounds_[slice] * channels_ + first_channel, bounds_[slice + 1] - bounds_[slice], channels, channels_},
      shifts_.in(scratch, slice) + first_channel, sums_.in(scratch, slice) + first_channel,
      sums_of_squares_.in(scratch, slice) + first_channel);
}

void Moments::finish(const float* gamma, const Outputs& outputs, std::byte* scratch) const {
  merging_.run([&](int64_t first, int64_t count) {
    // All sums are moved to the first slice's shift.
    const float* origin = shifts_.in(scratch);
    double* total = totals_.in(scratch, 0);
    double* total_of_squares = totals_.in(scratch, 1);
    std::fill_n(total + first, count, 0);
    std::fill_n(total_of_squares + first, count, 0);
    for (int64_t slice = 0; slice < slices(); ++slice) {
      const auto rows = static_cast<double>(bounds_[slice + 1] - bounds_[slice]);
      const float* shift = shifts_.in(scratch, slice);
      const float* sum = sums_.in(scratch, slice);
      const float* sum_of_squares = sums_of_squares_.in(scratch, slice);
      for (int64_t channel = first; channel < first + count; ++channel) {
        const double distance = static_cast<double>(shift[channel]) - origin[channel];
        const double moved_sum = sum[channel] + rows * distance;
        total[channel] += moved_sum;
        total_of_squares[channel] += sum_of_squares[channel] + distance * (sum[channel] + moved_sum);
      }
    }

    const double per_row = 1 / static_cast<double>(bounds_.back());
    for (int64_t channel = first; channel < first + count; ++channel) {
      const double mean = total[channel] * per_row;
      const auto variance = static_cast<float>(total_of_squares[channel] * per_row - mean * mean);
      outputs.mean[channel] = static_cast<float>(origin[channel] + mean);
      outputs.variance[channel] = variance < 0 ? 0 : variance;
      outputs.scale[channel] = gamma[channel] * inverse_deviation(outputs.variance[channel], epsilon_);
    }
  });
}

}  // namespace lamina::cpu
