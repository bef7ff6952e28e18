#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// A matrix of the same shape whose rows or columns, whichever are fewer, are orthonormal.
Tensor orthonormalized(const Tensor& matrix);

}  // namespace lamina::detail
