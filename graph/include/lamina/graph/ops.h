#pragma once

// Functions of tensors. Outside a trace they run at once; inside, they record. Names and rules are NumPy's and Keras's.
// Further families are in math_ops.h, array_ops.h, activation_ops.h, network_ops.h and conv_ops.h.

#include <lamina/graph/tensor.h>

#include <limits>
#include <optional>

namespace lamina {

/// A tensor or a plain number. A number takes the type of the other operand, or float32 if it would not fit an integer.
class Operand {
 public:
  Operand(double number) : number_(number) {}
  template <class T>
  requires std::convertible_to<const T&, Tensor> Operand(const T& tensor) : tensor_(tensor), is_number_(false) {}

  bool is_number() const { return is_number_; }
  double number() const { return number_; }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  double number_ = 0;
  bool is_number_ = true;
};

/// One integer or several: `3` or `{3, 5}`.
class IntList : public Ints {
 public:
  IntList() = default;
  IntList(Ints values) : Ints(std::move(values)) {}
  IntList(std::initializer_list<int64_t> values) : Ints(values) {}
  template <std::integral Integer>
  IntList(Integer value) : Ints{static_cast<int64_t>(value)} {}
};

namespace ops {

// Making tensors

/// Makes a tensor of this shape that holds `value` everywhere.
Tensor full(const Shape& shape, double value, DType dtype = DType::float32);
/// Makes a tensor of this shape that is all zeros, or all ones.
Tensor zeros(const Shape& shape, DType dtype = DType::float32);
Tensor ones(const Shape& shape, DType dtype = DType::float32);
/// Makes zeros, or ones, with the shape and type of `x`.
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// Makes the vector 0, 1, … up to `length` - 1. The length may be an open one, such as `x.shape()[0]`.
Tensor arange(Dim length, DType dtype = DType::int32);
/// Gives the product of the lengths of these axes (of all, if none is given) as a scalar. This is how to compute with
/// a length that is still open, such as the batch size.
Tensor size(const Tensor& x, const IntList& axes = {}, DType dtype = DType::int64);
/// Turns class numbers of shape (…) into rows of shape (…, classes), with 1 at the number and 0 elsewhere.
Tensor one_hot(const Tensor& indices, Dim classes, DType dtype = DType::float32);

// Functions of each value

/// Converts the values to another type. Floats become integers by dropping their fractions.
Tensor cast(const Tensor& x, DType dtype);
/// Gives the same values, through which no gradient passes.
Tensor stop_gradient(const Tensor& x);
/// Gives -x.
Tensor negative(const Tensor& x);
/// Gives each value without its sign.
Tensor abs(const Tensor& x);
/// Gives -1 for a negative value, 0 for zero and 1 for a positive value.
Tensor sign(const Tensor& x);
/// Rounds down to a whole number.
Tensor floor(const Tensor& x);
/// Gives x * x.
Tensor square(const Tensor& x);
/// Gives the square root.
Tensor sqrt(const Tensor& x);
/// Gives 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// Raises e to the power of each value.
Tensor exp(const Tensor& x);
/// Gives the natural logarithm.
Tensor log(const Tensor& x);
/// Gives log(1 + x), and stays accurate near 0.
Tensor log1p(const Tensor& x);
/// Gives the sine, or the cosine, of angles in radians.
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
/// Gives the hyperbolic tangent, which lies between -1 and 1.
Tensor tanh(const Tensor& x);
/// Gives 1 / (1 + exp(-x)), which turns a logit into a probability.
Tensor sigmoid(const Tensor& x);
/// Gives log(1 + exp(x)), a smooth `relu`.
Tensor softplus(const Tensor& x);
/// Replaces negative values by 0.
Tensor relu(const Tensor& x);

// Arithmetic and comparisons

/// These give `a + b`, `a - b` and `a * b`, value by value. An operand is a tensor or a number. Shapes broadcast, and
/// mixed types are promoted, here and in the rest of this group.
Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
/// Gives `a / b`. Integers are divided as float32.
Tensor divide(const Operand& a, const Operand& b);
/// Raises `a` to the power `b`. Integers give float32.
Tensor power(const Operand& a, const Operand& b);
/// Gives the larger, or the smaller, of each pair of values.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// Raises values below `low` to `low`, and lowers those above `high` to `high`.
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);
/// These compare value by value, and give bools. The operators `<`, `<=`, `>` and `>=` do the same.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
/// These combine truth values, and give bools. Any number but 0 counts as true.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
/// Picks from `if_true` where the condition holds, and from `if_false` elsewhere.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// Shapes

/// Gives the same values, in the same order, another shape. One length of `shape` may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Adds an axis of length 1: at axis 1, (2, 3) becomes (2, 1, 3).
Tensor expand_dims(const Tensor& x, int axis);
/// Removes an axis of length 1.
Tensor squeeze(const Tensor& x, int axis);
/// Reorders the axes: axis i of the result is axis `axes[i]` of `x`. Without `axes`, it reverses their order.
Tensor transpose(const Tensor& x, const Ints& axes = {});
/// Moves one axis and keeps the order of the others.
Tensor moveaxis(const Tensor& x, int from, int to);
/// Repeats `x` along its axes of length 1, and along new leading axes, until it has this shape.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Joins tensors along an axis that they have: at axis 1, (2, 3) and (2, 4) give (2, 7).
Tensor concatenate(const Tensors& parts, int axis = 0);
/// Joins tensors of one shape along a new axis: at axis 0, five of shape (2, 3) give (5, 2, 3).
Tensor stack(const Tensors& parts, int axis = 0);
struct SliceOptions {
  int axis = 0;
  int64_t start = 0, stop = std::numeric_limits<int64_t>::max(), step = 1;
};
/// Cuts out Python's `start:stop:step` along one axis, for a positive step.
Tensor slice(const Tensor& x, const SliceOptions& options);
/// Picks the rows of `x` at `indices`: (n, d) at indices of shape (…) gives (…, d). An index that is negative or too
/// large is an error.
Tensor gather(const Tensor& x, const Tensor& indices);

// Reductions

struct ReduceOptions {
  /// The axes to reduce. Default: all.
  IntList axis = {};
  /// Keeps the reduced axes, with length 1.
  bool keepdims = false;
};
/// Gives the sum, or the mean, over some axes: with `{.axis = 1}`, (2, 3) becomes (2). Without axes it gives a scalar.
Tensor sum(const Tensor& x, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const ReduceOptions& options = {});
/// Gives the variance: the mean of the squared distances from the mean.
Tensor var(const Tensor& x, const ReduceOptions& options = {});
/// Gives the largest, or the smallest, value.
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const ReduceOptions& options = {});
/// Gives the index of the largest, or the smallest, value along an axis, as int32. Among equal values it is the first.
/// NaN wins over every number.
Tensor argmax(const Tensor& x, int axis = -1);
Tensor argmin(const Tensor& x, int axis = -1);

// Products, convolutions and pooling

/// Multiplies matrices: (…, m, k) times (…, k, n) gives (…, m, n), and the leading axes broadcast. A vector counts as a
/// row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);
enum class Padding : uint8_t { valid, same };
struct ConvOptions {
  IntList strides = 1;
  Padding padding = Padding::valid;
  IntList dilation_rate = 1;
};
/// Slides a kernel over `x`, as the convolution layers do. `x` is (batch, space…, channels), `kernel` is (space…,
/// channels / groups, filters), and the result is (batch, space…, filters).
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {});
struct PoolOptions {
  IntList pool_size = 2;
  /// Default: `pool_size`.
  IntList strides = {};
  Padding padding = Padding::valid;
};
/// Gives the largest value, or the mean, of each window of `x`, which is (batch, space…, channels). Padding is left out
/// of the mean.
Tensor max_pool(const Tensor& x, const PoolOptions& options = {});
Tensor average_pool(const Tensor& x, const PoolOptions& options = {});
struct Normalized {
  Tensor output, mean, variance;
};
/// Normalizes each channel (the last axis) by its own mean and variance in `x`, then scales by `gamma` and adds `beta`.
Normalized batch_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon);

// Softmax and cross-entropy

/// Turns logits into probabilities that sum to 1 along an axis.
Tensor softmax(const Tensor& x, int axis = -1);
/// Gives the logarithm of `softmax`, and stays finite where a probability would round to 0.
Tensor log_softmax(const Tensor& x, int axis = -1);
/// Gives the cross-entropy of logits (…, classes) against probabilities of the same shape. The result is (…).
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels);
/// Gives the cross-entropy of logits (…, classes) against class numbers (…). A label that is no class is an error.
Tensor sparse_softmax_cross_entropy(const Tensor& logits, const Tensor& labels);

}  // namespace ops

Tensor operator-(const Tensor& x);
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

/// `x += y` is `x = x + y`: the handle `x` gets a new tensor, and its copies keep the old one.
inline Tensor& operator+=(Tensor& x, const Operand& y) { return x = x + y; }
inline Tensor& operator-=(Tensor& x, const Operand& y) { return x = x - y; }
inline Tensor& operator*=(Tensor& x, const Operand& y) { return x = x * y; }
inline Tensor& operator/=(Tensor& x, const Operand& y) { return x = x / y; }

}  // namespace lamina
