#pragma once

#include "gradient_cases.h"

namespace lamina::test {

/// Central differences at a step of 1e-6 lose about 1e-10 of the function's value to rounding. This leaves room for
/// values in the hundreds, and is far below what a wrong rule would miss by.
inline constexpr double difference_tolerance = 1e-6;

/// One scalar from all outputs. It is not linear, so each output value gets a gradient of its own.
Tensor score(const Tensors& outputs);

/// The gradients of the score of `function`'s outputs, by reverse mode.
TensorFunction reverse_gradients(const TensorFunction& function);
/// The same by central differences, at `inputs`.
Tensors numeric_gradients(const TensorFunction& function, const Tensors& inputs);
/// The derivative of each output along `tangents`, by central differences.
Tensors numeric_tangents(const TensorFunction& function, const Tensors& inputs, const Tensors& tangents);

}  // namespace lamina::test
