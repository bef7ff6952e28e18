#pragma once

// The batch-reduce matrix product that matmul and all convolutions are made of.

#include <cstdint>
#include <span>

namespace lamina::cpu {

/// What happens to sums while they are in registers.
struct Epilogue {
  /// One for each column, or null.
  const float* bias = nullptr;
  bool relu = false;
  /// Laid out like the result, or null. The result is 0 where this is at most 0: ReLU's gradient.
  const float* gate = nullptr;

  /// For the part of the result that starts at this column and element.
  Epilogue at(int64_t column, int64_t element) const {
    return {bias != nullptr ? bias + column : nullptr, relu, gate != nullptr ? gate + element : nullptr};
  }
  /// For one of several products that add up to the result.
  Epilogue during(bool first, bool last) const { return {first ? bias : nullptr, last && relu, last ? gate : nullptr}; }
};

/// c[c_rows[r] + j] = the sum, over segments s and steps k < depth, of
///   a[a_rows[r] + a_segments[s] + k * a_step] * b[(s * depth + k) * b_stride + j]
/// The tables let `a` be a matrix, its transpose, or the windows of a picture. The bits of a sum do not depend on how
/// the rows are cut into blocks.
struct GemmBlock {
  int64_t rows;
  /// At most a panel.
  int64_t columns;

  const float* a;
  const int64_t* a_rows;
  std::span<const int64_t> a_segments;
  int64_t depth, a_step;

  /// Its rows are read in whole vectors.
  const float* b;
  int64_t b_stride;

  float* c;
  const int64_t* c_rows;
  /// Whether the sums start from `c`, in place of the bias.
  bool accumulate;
  Epilogue epilogue = {};
};

/// One instruction set's products.
struct Gemm {
  int64_t lanes;
  /// The most columns of a block, and the rows of a register tile that wide.
  int64_t panel_width, tile_rows;
  void (*multiply)(const GemmBlock& block);
  /// For depthwise convolution: column j reads `a` at j further on. A panel is one vector.
  void (*multiply_lanewise)(const GemmBlock& block);
};

/// For the best instruction set of this machine.
const Gemm& best_gemm();

}  // namespace lamina::cpu
