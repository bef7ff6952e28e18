#pragma once

// Functions of tensors that layers and training need, and users do not.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// GELU: x·Φ(x), where Φ is the standard normal CDF. It is one op, whose gradient needs nothing but x.
Tensor gelu(const Tensor& x);

/// The input of the `activation` ("softmax" over the last axis, or "sigmoid") that made `y`; undefined if none did.
Tensor logits_of(const Tensor& y, std::string_view activation);
/// Notes the logits on a `y` that was just made. `activation` is a literal.
Tensor with_logits(Tensor y, const Tensor& logits, std::string_view activation);

/// A graph has no other way to fail than by an index out of range. This one says that a lookup did not find a value.
/// It is not the largest int32, at which conversions saturate.
inline constexpr int32_t not_found_index = INT32_MAX - 1;
/// What `as_indices` makes of a value that is no int32. It is not the least int32, for the same reason.
inline constexpr int32_t unconvertible_index = INT32_MIN + 1;

/// A vector of `count` sums: item i adds up the `values` whose index is i. `indices` has their shape.
Tensor sum_by_index(const Tensor& values, const Tensor& indices, int64_t count);

/// A matrix of `width` columns in which row i has `values[i, k]` at the column `slots[i, k]`, and else zeros. A matmul
/// with it on the left gathers rows of its other operand, so that in a trace the matrix itself is never built.
Tensor sparse_rows(const Tensor& values, const Tensor& slots, Dim width);

}  // namespace lamina::detail
