#pragma once

// Among derivatives, an undefined tensor stands for zeros.

#include <lamina/graph/ops.h>

#include "base/lists.h"

namespace lamina::detail {

/// `values`, with zeros like `likes` for those that are undefined.
inline Tensors or_zeros(Tensors values, const Tensors& likes) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined()) values[i] = ops::zeros_like(likes[i]);
  }
  return values;
}

inline Mask which_defined(const Tensors& values) {
  Mask mask;
  for (const Tensor& value : values) mask.push_back(value.defined());
  return mask;
}

}  // namespace lamina::detail
