#pragma once

// Keras's activations, with the defaults of `keras.ops`. `relu`, `sigmoid`, `softplus`, `tanh` and `softmax` are in
// ops.h.

#include <lamina/graph/ops.h>

namespace lamina::ops {

// Activations

/// Gives x above 0, and `negative_slope * x` below.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.2);
/// Limits the values to the range from 0 to 6.
Tensor relu6(const Tensor& x);
/// Gives x above 0, and `alpha * (exp(x) - 1)` below.
Tensor elu(const Tensor& x, double alpha = 1);
/// Gives x above 0, and `alpha * (exp(x / alpha) - 1)` below.
Tensor celu(const Tensor& x, double alpha = 1);
/// Gives an `elu` that is scaled to keep the mean 0 and the variance 1 from layer to layer.
Tensor selu(const Tensor& x);
/// Gives x times the probability that a standard normal value is below x. As in Keras, this function approximates that
/// with tanh by default, while the activation named "gelu" is exact.
Tensor gelu(const Tensor& x, bool approximate = true);
/// Both give x * sigmoid(x).
Tensor silu(const Tensor& x);
inline Tensor swish(const Tensor& x) { return silu(x); }
/// Gives x * tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// Gives log(sigmoid(x)), and stays finite for very negative values.
Tensor log_sigmoid(const Tensor& x);
/// Gives x / (abs(x) + 1).
Tensor softsign(const Tensor& x);
/// Gives a straight line from 0 at x = -3 to 1 at x = 3, and is flat outside.
Tensor hard_sigmoid(const Tensor& x);
/// Both give x * hard_sigmoid(x).
Tensor hard_silu(const Tensor& x);
inline Tensor hard_swish(const Tensor& x) { return hard_silu(x); }
/// Limits the values to the range from -1 to 1.
Tensor hard_tanh(const Tensor& x);
/// Zeroes the values that lie within `threshold` of 0.
Tensor hard_shrink(const Tensor& x, double threshold = 0.5);
/// Moves each value towards 0 by `threshold`, and stops at 0.
Tensor soft_shrink(const Tensor& x, double threshold = 0.5);
/// Gives x - tanh(x).
Tensor tanh_shrink(const Tensor& x);
/// Gives x above `threshold`, and `default_value` elsewhere.
Tensor threshold(const Tensor& x, double threshold, double default_value);
/// Gives (x + sqrt(x * x + b)) / 2, a smooth `relu`.
Tensor squareplus(const Tensor& x, double b = 4);
/// Gives 0 below -1, x above 1, and (x + 1)² / 4 between them.
Tensor sparse_plus(const Tensor& x);
/// Gives a straight line from 0 at x = -1 to 1 at x = 1, and is flat outside.
Tensor sparse_sigmoid(const Tensor& x);
/// Splits an axis into halves a and b, and gives a * sigmoid(b): (…, 2n) becomes (…, n).
Tensor glu(const Tensor& x, int axis = -1);
/// Gives Keras's sparse relative of `softmax`, in which small values along an axis become exactly 0.
Tensor sparsemax(const Tensor& x, int axis = -1);

}  // namespace lamina::ops
