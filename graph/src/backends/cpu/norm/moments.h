#pragma once

#include <cmath>
#include <vector>

#include "backends/cpu/runtime/scratch.h"

namespace lamina::cpu {

/// Batch norm's factor is gamma times this. Both directions use it, to get the same bits.
inline float inverse_deviation(float variance, float epsilon) { return 1 / std::sqrt(variance + epsilon); }

/// The mean and variance of each channel in one pass. Each slice of the rows is summed around a value near its own
/// mean, and the slices are merged in double precision, so a mean far larger than the deviation does no harm.
class Moments {
 public:
  struct Outputs {
    float* mean;
    float* variance;
    /// gamma / sqrt(variance + epsilon)
    float* scale;
  };

  /// Slice i is the rows from `bounds[i]` up to `bounds[i + 1]`.
  Moments(std::vector<int64_t> bounds, int64_t channels, double epsilon, ScratchLayout& layout);

  int64_t slices() const { return std::ssize(bounds_) - 1; }
  /// Reads some channels of a slice of `x`.
  void measure(const float* x, int64_t slice, int64_t first_channel, int64_t channels, std::byte* scratch) const;
  /// Merges the slices into the outputs, once all of them are measured.
  void finish(const float* gamma, const Outputs& outputs, std::byte* scratch) const;

 private:
  std::vector<int64_t> bounds_;
  int64_t channels_;
  float epsilon_;
  ScratchArray<float> shifts_, sums_, sums_of_squares_;
  ScratchArray<double> totals_;
  Chunks merging_;
};

}  // namespace lamina::cpu
