#pragma once

// A matrix product that skips the zeros of its left operand.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// One bit of a mask for each step. A piece of a panel this deep stays in L1.
inline constexpr int64_t sparse_depth = 64;

/// sums[r * width + j] (+)= the sum, over the bits k of masks[r], of a[r * a_stride + k] * b[k * width + j]
struct SparseBlock {
  int64_t rows, vectors;
  const uint64_t* masks;
  const float* a;
  int64_t a_stride;
  const float* b;
  float* sums;
  bool accumulate;
  Prefetcher* upcoming;
};

/// One instruction set's sparse product.
struct SparseGemm {
  /// Whether it is known to beat the dense product at half zeros. That takes a load for each multiply-add, and a panel
  /// in L1; it has been measured only on AVX2.
  bool pays;
  /// The floats in a row of `b` and of `sums`.
  int64_t width;
  /// Writes each row's mask, and gives the number of bits in all of them.
  int64_t (*find_nonzeros)(const float* a, int64_t a_stride, int64_t rows, int64_t depth, uint64_t* masks);
  bool (*is_finite)(const float* b, int64_t depth, int64_t vectors);
  void (*multiply)(const SparseBlock& block);
  /// Takes rows of `sums` through the epilogue to `c`.
  void (*finish)(const float* sums, int64_t rows, int64_t columns, const Epilogue& epilogue, float* c,
                 int64_t c_stride);
};

const SparseGemm& best_sparse_gemm();

}  // namespace lamina::cpu
