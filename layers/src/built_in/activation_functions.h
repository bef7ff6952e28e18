#pragma once

#include <lamina/layers/activations.h>

namespace lamina::detail {

/// With these, selu keeps a mean of 0 and a variance of 1.
inline constexpr double selu_alpha = 1.6732632423543772, selu_scale = 1.0507009873554805;

Tensor leaky_relu(const Tensor& x, double slope);
Tensor elu(const Tensor& x, double alpha);

}  // namespace lamina::detail
