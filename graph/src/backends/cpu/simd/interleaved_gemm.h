#pragma once

// A GemmBlock's product for the short sums of convolutions with few channels, where storing a tile takes a good part of
// its time. It adds the bias and the addend last, so its bits are not those of gemm.h.

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

struct InterleavedGemm {
  /// The most columns of a block: three vectors.
  int64_t panel_width;
  void (*multiply)(const GemmBlock& block);
};

/// Null unless the best instruction set of this machine is AVX2.
const InterleavedGemm* best_interleaved_gemm();

}  // namespace lamina::cpu
