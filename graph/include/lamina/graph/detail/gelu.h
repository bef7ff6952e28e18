#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// x times the normal distribution's share below x, as one op whose gradient needs nothing but x.
Tensor gelu(const Tensor& x);

}  // namespace lamina::detail
