#pragma once

// What a dense matrix product is planned for, and what it runs on.

#include <lamina/graph/tensor.h>

#include <limits>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// c[rows, columns] = a[rows, depth] · b[depth, columns], for each of `batch` matrices. All are dense and row-major; a
/// transposed operand is stored with its axes swapped.
struct ProductForm {
  int64_t rows, depth, columns;
  bool transpose_a = false, transpose_b = false;
  bool has_epilogue = false;
  int64_t batch = 1;
  /// The value of b if it never changes, so that it can be packed once.
  Tensor constant_b = {};
  /// How b is stored. Any type but float32 is widened piece by piece.
  DType b_dtype = DType::float32;
};

struct ProductOperands {
  const float* a;
  const void* b;
  float* c;
  std::byte* scratch;
  Epilogue epilogue = {};
  /// Only the first `rows` rows of c are written, with sums over the first `depth` steps. The rest of a and b is not
  /// read. The strides stay those of the form. A form with a constant needs its whole depth.
  int64_t rows = std::numeric_limits<int64_t>::max(), depth = std::numeric_limits<int64_t>::max();
};

}  // namespace lamina::cpu
