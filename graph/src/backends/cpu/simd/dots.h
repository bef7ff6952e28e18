#pragma once

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// c[row, column] = the dot product of a row of `a` and a row of `b`, which is the transposed right operand.
struct DotBlock {
  static constexpr int64_t max_rows = 4;

  int64_t rows, columns, depth;
  /// The distance between the rows of `a`, and between those of `b`.
  int64_t stride;
  const float *a, *b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
};

/// The bits of a result do not depend on the block around it.
void multiply_dots(const DotBlock& block);

}  // namespace lamina::cpu
