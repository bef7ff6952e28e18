#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// The input of the `activation` ("softmax" over the last axis, or "sigmoid") that made `y`; undefined if none did.
Tensor logits_of(const Tensor& y, std::string_view activation);
/// Notes them on a `y` that was just made. `activation` is a literal.
Tensor with_logits(Tensor y, const Tensor& logits, std::string_view activation);

}  // namespace lamina::detail
