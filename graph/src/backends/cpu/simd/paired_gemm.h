#pragma once

// Winograd's inner product: a0·b0 + a1·b1 = (a0 + b1)(a1 + b0) − a0·a1 − b0·b1. The last two terms belong to one row of
// a or one column of b, so a pair of steps costs one multiply-add and two additions. That gains on a processor whose
// adders work beside its multipliers.
//
// The sums a + b are accurate only if a and b are alike in size. So packing scales each line (a row of a, or a column
// of b) by a power of two, and tests that its size is not that of a few large values. Other lines are multiplied term
// by term. docs/internals/cpu-backend.md has the bound on the error.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"
#include "base/whole_numbers.h"

namespace lamina::cpu {

/// Some lines of an operand, over one piece of the depth.
struct Lines {
  const float* first;
  int64_t count, depth;
  /// Whether the lines lie side by side, `stride` from one step to the next; or else each is contiguous, `stride`
  /// apart.
  bool side_by_side;
  int64_t stride;
};

/// Packed rows of a times one packed panel of b.
struct PairedBlock {
  int64_t rows, columns, depth;
  const float *a, *b;
  /// As in the Lines that a was packed from.
  bool rows_side_by_side;
  float* c;
  int64_t c_stride;
  /// Whether the sums start from `c`, in place of the addend.
  bool accumulate;
  Epilogue epilogue;
  bool is_last_panel;
  /// Each tile fetches this many cache lines of what comes next.
  Prefetcher* upcoming;
  int64_t upcoming_lines;
};

struct PairedGemm {
  static constexpr int64_t tile_rows = 4, panel_width = 16;
  /// A panel of this depth takes half of L1.
  static constexpr int64_t max_depth = 256;
  /// A packed tile or panel starts with its lines' scales and corrections, and its depth is filled up with zeros.
  static constexpr int64_t tile_head = 16, panel_head = 48, depth_multiple = 8;

  static constexpr int64_t padded(int64_t depth) { return round_up(depth > 0 ? depth : 1, depth_multiple); }
  static constexpr int64_t tile_floats(int64_t depth) { return tile_head + tile_rows * padded(depth); }
  static constexpr int64_t panel_floats(int64_t depth) { return panel_head + panel_width * padded(depth); }

  /// Whether this processor gains by the method.
  bool pays;
  /// Writes tiles, one after the other, for the rows rounded up to `panel_width`.
  void (*pack_rows)(const Lines& rows, float* tiles);
  /// Takes at most `panel_width` columns.
  void (*pack_columns)(const Lines& columns, float* panel);
  void (*multiply)(const PairedBlock& block);
};

/// Null unless the best instruction set of this machine is AVX2.
const PairedGemm* best_paired_gemm();

}  // namespace lamina::cpu
