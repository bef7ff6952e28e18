#pragma once

#include <vector>

#include "backends/cpu/moments.h"
#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// A method of computing a convolution, or the gradient of its input, band by band.
class Convolver {
 public:
  struct Arrays {
    const float* source;
    const float* kernel;
    float* result;
    Epilogue epilogue;
    std::byte* scratch;
    /// If given, its slices are the bands, and each is measured while it is in the cache.
    const Moments* moments = nullptr;
  };

  virtual ~Convolver() = default;

  /// Forward, the first point of each band, counted through the batch. The bands follow from the shapes alone.
  virtual std::vector<int64_t> band_starts() const = 0;
  virtual void run(const Arrays& arrays) const = 0;
};

}  // namespace lamina::cpu
