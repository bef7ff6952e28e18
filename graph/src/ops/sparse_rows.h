#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Whether `sparse_rows` made it, so that `ops::matmul` gathers rows of its other operand.
bool has_sparse_rows(const Tensor& x);

}  // namespace lamina::detail
