#pragma once

// The float32 ends of an int8 product. Each step is one IEEE operation, so all processors give the same bits.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// Computes prim::QuantizeRows for dense rows.
void quantize_rows(const float* x, int64_t rows, int64_t columns, int8_t* quantized, float* scales);

/// c[i, j] = the epilogue of sums[i, j] / (row_scales[i] · column_scales[j])
struct ScaledSums {
  int64_t rows, columns;
  /// They are read in whole vectors.
  const int32_t* sums;
  int64_t sums_stride;
  const float *row_scales, *column_scales;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  /// Whether a GELU follows the epilogue.
  bool gelu;
};
void divide_by_scales(const ScaledSums& block);

/// sums[j] = terms[j] + terms[stride + j] + …, for `count` terms that are whole numbers, and j < `columns`. It writes
/// whole vectors.
void add_whole_terms(const float* terms, int64_t count, int64_t stride, int64_t columns, int32_t* sums);

}  // namespace lamina::cpu
