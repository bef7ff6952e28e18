#pragma once

// Mathematics beyond ops.h, with the names and numbers of `keras.ops`.

#include <lamina/graph/ops.h>

namespace lamina::ops {

// More functions of each value

/// Rounds up to a whole number.
Tensor ceil(const Tensor& x);
/// Rounds to this many decimal places. A half goes to its even neighbour: 0.5 gives 0, and 1.5 gives 2.
Tensor round(const Tensor& x, int decimals = 0);
/// Gives 1 / x.
Tensor reciprocal(const Tensor& x);
/// Gives the logarithm to the base 2, or 10.
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
/// Gives the tangent of angles in radians.
Tensor tan(const Tensor& x);
/// Gives the hyperbolic sine, or cosine.
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
/// These give bools that say whether each value is NaN, whether it is infinite, and whether it is neither.
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

// More arithmetic

/// Gives `a / b`, rounded down. Integers stay integers.
Tensor floor_divide(const Operand& a, const Operand& b);
/// Gives the remainder of `floor_divide`, which has the sign of `b`.
Tensor mod(const Operand& a, const Operand& b);
/// Gives `a / b`, and 0 where `b` is 0.
Tensor divide_no_nan(const Operand& a, const Operand& b);
/// Sums the products over the last axis of `a` and the first of `b`, which is a vector or a matrix.
Tensor dot(const Tensor& a, const Tensor& b);

// More reductions

/// These say whether all values, or any, are true (not 0) over some axes.
Tensor all(const Tensor& x, const ReduceOptions& options = {});
Tensor any(const Tensor& x, const ReduceOptions& options = {});
/// Multiplies the values over some axes. Its gradient is right at zeros too.
Tensor prod(const Tensor& x, const ReduceOptions& options = {});
/// Gives the standard deviation, which is the square root of `var`.
Tensor std(const Tensor& x, const ReduceOptions& options = {});
/// Gives log(sum(exp(x))) over some axes, and does not overflow for large values.
Tensor logsumexp(const Tensor& x, const ReduceOptions& options = {});
/// Gives the running sums along an axis: {1, 2, 3} becomes {1, 3, 6}. Without an axis, `x` is flattened first.
Tensor cumsum(const Tensor& x, std::optional<int> axis = {});
struct NormOptions {
  /// The order p, at least 1, for vectors along one axis. Default: the Euclidean norm, over any axes.
  std::optional<double> ord = {};
  /// The axes to reduce. Default: all.
  IntList axis = {};
  bool keepdims = false;
};
/// Gives the length of the vectors along an axis: sum(abs(x) ^ p) ^ (1 / p).
Tensor norm(const Tensor& x, const NormOptions& options = {});
struct NormalizeOptions {
  IntList axis = -1;
  /// The order p of the norm.
  double order = 2;
  /// The least norm to divide by.
  double epsilon = 1e-7;
};
/// Divides the vectors along an axis by their `norm`, so that each has the length 1.
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

// Keras's other names

/// These are `abs`, `divide`, `max` and `min`.
inline Tensor absolute(const Tensor& x) { return abs(x); }
inline Tensor true_divide(const Operand& a, const Operand& b) { return divide(a, b); }
inline Tensor amax(const Tensor& x, const ReduceOptions& options = {}) { return max(x, options); }
inline Tensor amin(const Tensor& x, const ReduceOptions& options = {}) { return min(x, options); }
/// Gives the same values. No tensor ever changes, so no memory is copied.
inline Tensor copy(const Tensor& x) { return x.with_mask({}); }

}  // namespace lamina::ops
