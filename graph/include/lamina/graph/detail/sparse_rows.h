#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// A matrix of `width` columns in which row i has `values[i, k]` at the column `slots[i, k]`, and else zeros. A matmul
/// with it on the left gathers rows of its other operand, so that in a trace the matrix itself is never built.
Tensor sparse_rows(const Tensor& values, const Tensor& slots, Dim width);

}  // namespace lamina::detail
