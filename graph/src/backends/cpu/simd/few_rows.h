#pragma once

// Products of a few rows, which read the right operand once, where it lies.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/stored_matrix.h"

namespace lamina::cpu {

/// c[rows, columns] = a[rows, depth] · b. The bits of a result do not depend on the rows and columns around it.
struct FewRowsBlock {
  static constexpr int64_t max_rows = 4;

  int64_t rows, columns, depth;
  const float* a;
  int64_t a_stride;
  StoredMatrix b;
  float* c;
  int64_t c_stride;
};

/// b is stored as it is multiplied, and `depth` is positive. Its rows are scaled and added up.
void add_scaled_rows(const FewRowsBlock& block);
/// b is stored transposed, so each result is the dot product of two rows.
void multiply_dots(const FewRowsBlock& block);

/// c[j] = the epilogue of terms[j] + terms[stride + j] + …, for `count` terms and j < `columns`.
void add_terms(const float* terms, int64_t count, int64_t stride, int64_t columns, const Epilogue& epilogue, float* c);

}  // namespace lamina::cpu
