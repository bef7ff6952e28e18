#pragma once

#include <lamina/graph/ops.h>

namespace lamina::detail {

/// `x` over its Euclidean norm along these axes (all, if none is given), or over `least_norm` if that is larger.
inline Tensor with_unit_norm(const Tensor& x, const IntList& axes, double least_norm = 1e-7) {
  const Tensor squares = ops::sum(ops::square(x), {.axis = axes, .keepdims = true});
  return x * ops::rsqrt(ops::maximum(squares, least_norm * least_norm));
}

}  // namespace lamina::detail
