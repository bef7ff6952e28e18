#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// A vector of `count` sums: item i adds up the `values` whose index is i. `indices` has their shape.
Tensor sum_by_index(const Tensor& values, const Tensor& indices, int64_t count);

}  // namespace lamina::detail
