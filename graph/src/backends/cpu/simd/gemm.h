#pragma once

// The batch-reduce matrix product that matmul and all convolutions are made of.

#include <cstdint>
#include <limits>
#include <span>

#include "backends/cpu/simd/prefetcher.h"

namespace lamina::cpu {

/// What happens to sums while they are in registers, in this order.
struct Epilogue {
  /// A value to add to each column, or null.
  const float* bias = nullptr;
  /// An array to add, or null. It is laid out like the result, and may be the result itself.
  const float* addend = nullptr;
  bool relu = false;
  /// The most that the ReLU gives.
  float ceiling = std::numeric_limits<float>::infinity();
  /// An array that is laid out like the result, or null. The result is 0 where this is at most 0: ReLU's gradient.
  const float* gate = nullptr;

  /// Whether anything follows the additions.
  bool has_ending() const { return relu || gate != nullptr; }
  /// The epilogue for the part of the result that starts at this column and element.
  Epilogue at(int64_t column, int64_t element) const {
    const auto moved = [](const float* array, int64_t by) { return array != nullptr ? array + by : nullptr; };
    return {moved(bias, column), moved(addend, element), relu, ceiling, moved(gate, element)};
  }
  /// The epilogue for one of several products that add up to the result.
  Epilogue during(bool first, bool last) const {
    return {first ? bias : nullptr, first ? addend : nullptr, last && relu, ceiling, last ? gate : nullptr};
  }
};

/// c[c_rows[r] + j] = the sum, over segments s and steps k < depth, of
///   a[a_rows[r] + a_segments[s] + k * a_step] * b[(s * depth + k) * b_stride + j]
/// The tables let `a` be a matrix, its transpose, or the windows of a picture. The bits of a sum do not depend on how
/// the rows are cut into blocks.
struct GemmBlock {
  int64_t rows;
  /// A block has at most a panel's columns.
  int64_t columns;

  const float* a;
  const int64_t* a_rows;
  std::span<const int64_t> a_segments;
  int64_t depth, a_step;

  /// The rows of `b` are read in whole vectors.
  const float* b;
  int64_t b_stride;

  float* c;
  const int64_t* c_rows;
  /// Whether the sums start from `c`, in place of the addend.
  bool accumulate;
  Epilogue epilogue = {};

  Prefetcher* upcoming = nullptr;

  /// A block with one segment. The arrays and the numbers of rows and columns are still to be set.
  static GemmBlock dense(std::span<const int64_t> a_rows, int64_t depth, int64_t a_step, int64_t b_stride,
                         std::span<const int64_t> c_rows) {
    static constexpr int64_t only_segment[] = {0};
    const auto segments = std::span(only_segment).first(depth > 0 ? 1 : 0);
    return {0, 0, nullptr, a_rows.data(), segments, depth, a_step, nullptr, b_stride, nullptr, c_rows.data(), false};
  }
};

/// One instruction set's products.
struct Gemm {
  int64_t lanes;
  /// The most columns of a block, and the rows of a register tile that wide.
  int64_t panel_width, tile_rows;
  /// The most columns of a block of one row, which needs more of them to keep the processor busy.
  int64_t row_panel_width;
  void (*multiply)(const GemmBlock& block);
  /// A `multiply` that is faster where the depth is small. It needs evenly spaced rows, one segment, whole vectors and
  /// no epilogue, and does not prefetch `c`.
  void (*multiply_plain)(const GemmBlock& block);
  /// For depthwise convolution: column j reads `a` at j further on. A panel may have any width.
  void (*multiply_lanewise)(const GemmBlock& block);

  int64_t panel_width_for(int64_t all_rows) const { return all_rows == 1 ? row_panel_width : panel_width; }
};

/// The products for the best instruction set of this machine.
const Gemm& best_gemm();

}  // namespace lamina::cpu
