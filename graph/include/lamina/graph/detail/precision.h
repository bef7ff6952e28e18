#pragma once

// Mixed precision. In a trace, tensors stay float32, and an op rounds their values to a 16-bit format. So every backend
// computes the same numbers. The compiler turns that op into casts.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

enum class Precision : uint8_t { full, float16, bfloat16 };

/// Rounds `x` to the nearest values of that format, ties to even. The gradient is rounded too. Only float32 tensors
/// change.
Tensor rounded(const Tensor& x, Precision precision);

}  // namespace lamina::detail
