#pragma once

// A matrix product that skips the zeros of its left operand.

#include <array>
#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// The depth of a piece. A row's mask has one bit for each step, and a piece of a panel stays in L1.
inline constexpr int64_t sparse_depth = 64;
/// A row's sums stay in registers. Fewer than 8 vectors of them would wait for their own multiply-adds, and with more
/// than 12 a piece of a panel would crowd the rest out of 32 KiB of L1.
inline constexpr int64_t least_sparse_vectors = 8, most_sparse_vectors = 12;

/// A piece of a matrix without its zeros: a mask for each row, and the values at the masks' bits, row after row.
struct CompressedRows {
  uint64_t* masks;
  float* values;
};

/// Memory to prefetch, one run with each row of a block. It may reach past its array. A Prefetcher's branches measured
/// up to 10% slower here, where the rows' own loops leave the branch predictor no history.
struct UpcomingRuns {
  const float* array = nullptr;
  int64_t first = 0, floats = 0, count = 0, stride = 0;
  bool is_written = false;
};

/// sums[r][j] (+)= the sum, over the bits k of row r's mask, of its value at k times b[k][j]. The rows of `b` and of
/// `sums` are the least whole number of vectors that holds `columns`.
struct SparseBlock {
  int64_t rows, columns;
  CompressedRows a;
  const float* b;
  float* sums;
  /// Whether the sums start from `sums`, in place of the epilogue's addend and bias.
  bool accumulate;

  /// If given, the sums go through the epilogue's ending to here, and not back to `sums`.
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue = {};

  std::array<UpcomingRuns, 3> upcoming = {};
};

/// One instruction set's sparse product.
struct SparseGemm {
  /// Gives the place after the last row. It may write up to a vector past the last value.
  CompressedRows (*compress)(const float* a, int64_t a_stride, int64_t rows, int64_t depth, CompressedRows to);
  /// `count` is a multiple of the vector's length.
  bool (*is_finite)(const float* b, int64_t count);
  void (*multiply)(const SparseBlock& block);
};

/// Null unless the instruction set is AVX2. The product takes a load for each multiply-add, and only there has it been
/// measured to beat the dense one.
const SparseGemm* best_sparse_gemm();

}  // namespace lamina::cpu
