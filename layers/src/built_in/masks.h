#pragma once

#include <lamina/graph/error.h>
#include <lamina/graph/ops.h>

namespace lamina::detail {

inline Tensor any_along_last(const Tensor& flags) { return ops::max(flags, {.axis = -1}); }

/// The mask of `x`, with axes of length 1 at its end so that it broadcasts to `x`. Undefined if there is none.
inline Tensor mask_over(const Tensor& x) {
  Tensor mask = x.mask();
  if (!mask.defined()) return mask;
  bool fits = mask.rank() <= x.rank();
  for (int axis = 0; fits && axis < mask.rank(); ++axis)
    fits = mask.shape()[axis] == 1 || compatible(mask.shape()[axis], x.shape()[axis]);
  require(fits, "a mask of shape {} does not fit the first axes of {}.", mask.shape(), x.shape());
  while (mask.rank() < x.rank()) mask = ops::expand_dims(mask, -1);
  return mask;
}

}  // namespace lamina::detail
