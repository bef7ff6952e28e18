#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/norm/moments.h"
#include "backends/cpu/rules/fused_ops.h"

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
    /// If given, it says for each point of the result whether its window holds only zeros.
    const bool* is_blank = nullptr;
  };

  virtual ~Convolver() = default;

  /// In the forward direction, the first point of each band, counted through the batch. The bands follow from the
  /// shapes alone.
  virtual std::vector<int64_t> band_starts() const = 0;
  virtual void run(const Arrays& arrays) const = 0;
};
using ConvolverPtr = std::shared_ptr<const Convolver>;

/// The kernel of a fused op. Its first two inputs are the source, at `source_input`, and the weights.
Kernel kernel_of(ConvolverPtr convolver, const EpilogueSteps& steps, const ScratchLayout& layout,
                 size_t source_input = 0);
Kernel kernel_of(ConvolverPtr convolver, const ConvWithStatistics& op, const KernelRequest& request,
                 ScratchLayout& layout);

}  // namespace lamina::cpu
