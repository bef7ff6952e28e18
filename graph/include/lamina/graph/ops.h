#pragma once

// Functions of tensors. Outside a trace they run at once; inside, they record. Names and rules are NumPy's and Keras's.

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
Tensor full(const Shape& shape, double value, DType dtype = DType::float32);
Tensor zeros(const Shape& shape, DType dtype = DType::float32);
Tensor ones(const Shape& shape, DType dtype = DType::float32);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// 0, 1, … up to `length` - 1.
Tensor arange(Dim length, DType dtype = DType::int32);
/// The product of the lengths of these axes (of all, if none is given), as a scalar.
Tensor size(const Tensor& x, const IntList& axes = {}, DType dtype = DType::int64);
Tensor one_hot(const Tensor& indices, Dim classes, DType dtype = DType::float32);

// Elementwise. Operands broadcast, and mixed types are promoted.
Tensor cast(const Tensor& x, DType dtype);
Tensor stop_gradient(const Tensor& x);
Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
/// Integers are divided as float32.
Tensor divide(const Operand& a, const Operand& b);
Tensor power(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// Arranging
/// One length of `shape` may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);
/// Permutes the axes. Without `axes`, it reverses their order.
Tensor transpose(const Tensor& x, const Ints& axes = {});
/// Moves one axis and keeps the order of the others.
Tensor moveaxis(const Tensor& x, int from, int to);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor concatenate(const Tensors& parts, int axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
struct SliceOptions {
  int axis = 0;
  int64_t start = 0, stop = std::numeric_limits<int64_t>::max(), step = 1;
};
/// Python's `start:stop:step` along one axis, for a positive step.
Tensor slice(const Tensor& x, const SliceOptions& options);
/// The rows of `x` at `indices`. An index out of range is an error.
Tensor gather(const Tensor& x, const Tensor& indices);

// Reducing
struct ReduceOptions {
  /// The axes to reduce. Default: all.
  IntList axis = {};
  bool keepdims = false;
};
Tensor sum(const Tensor& x, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const ReduceOptions& options = {});
/// The biased variance.
Tensor var(const Tensor& x, const ReduceOptions& options = {});
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const ReduceOptions& options = {});
/// The index of the first of the largest values, as int32. NaN counts as the largest.
Tensor argmax(const Tensor& x, int axis = -1);

// Networks. Channels come last.
/// (…, m, k) times (k, n), or times (…, k, n) with the same leading axes.
Tensor matmul(const Tensor& a, const Tensor& b);
enum class Padding : uint8_t { valid, same };
struct ConvOptions {
  IntList strides = 1;
  Padding padding = Padding::valid;
  IntList dilation_rate = 1;
};
/// `x` is (batch, space…, channels) and `kernel` (space…, channels / groups, filters).
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {});
struct PoolOptions {
  IntList pool_size = 2;
  /// Default: `pool_size`.
  IntList strides = {};
  Padding padding = Padding::valid;
};
Tensor max_pool(const Tensor& x, const PoolOptions& options = {});
/// Padding is left out of the average.
Tensor average_pool(const Tensor& x, const PoolOptions& options = {});
struct Normalized {
  Tensor output, mean, variance;
};
/// Normalizes each channel by its own mean and biased variance in `x`, then scales by `gamma` and adds `beta`.
Normalized batch_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
/// The cross-entropy over the last axis. `labels` has the shape of `logits`.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels);
/// The cross-entropy over the last axis, which `labels` lacks. A label that is no class is an error.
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

}  // namespace lamina
