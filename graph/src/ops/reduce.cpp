#include "ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "ops/checks.h"
#include "ops/promote.h"

namespace lamina {
namespace {

bool contains(const Ints& axes, int64_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); }

Spec reduced(const Specs& inputs, const Ints& axes) {
  const Spec& x = inputs.at(0);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis)) shape.push_back(x.shape[axis]);
  }
  require(std::is_sorted(axes.begin(), axes.end()) && shape.size() + axes.size() == x.shape.size(),
          "cannot reduce shape {} over the axes {}.", x.shape, axes);
  return {shape, x.dtype};
}

/// `y`, reduced from `shape`, with the reduced axes back at length 1.
Tensor with_kept_axes(const Tensor& y, Shape shape, const Ints& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return ops::reshape(y, shape);
}

Ints sorted_axes(const Tensor& x, const ops::ReduceOptions& options) {
  Ints axes = options.axis;
  if (axes.empty()) {
    axes.resize(x.shape().size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) axis = x.shape().axis(axis);
  std::sort(axes.begin(), axes.end());
  return axes;
}

template <class Reduction>
Tensor reduce(const Tensor& x, const ops::ReduceOptions& options) {
  const Ints axes = sorted_axes(x, options);
  if (axes.empty()) return x;
  const Tensor y = record(Reduction{axes}, {x});
  return options.keepdims ? with_kept_axes(y, x.shape(), axes) : y;
}

}  // namespace

namespace prim {

Spec Sum::infer(const Specs& inputs) const {
  require(inputs.at(0).dtype != DType::boolean, "sum needs numbers, got {}.", inputs[0]);
  return reduced(inputs, axes);
}
Tensors Sum::vjp(const Backward& backward) const {
  return {ops::broadcast_to(with_kept_axes(backward.dy(), backward.x().shape(), axes), backward.x().shape())};
}

Spec Max::infer(const Specs& inputs) const {
  Spec result = reduced(inputs, axes);
  for (const int64_t axis : axes)
    require(inputs[0].shape[axis] != 0, "max needs values, got shape {}.", inputs[0].shape);
  return result;
}
Tensors Max::vjp(const Backward& backward) const {
  // Equal winners share the gradient.
  const Tensor& x = backward.x();
  const Tensor wins = ops::cast(ops::equal(x, with_kept_axes(backward.y(), x.shape(), axes)), x.dtype());
  return {wins * with_kept_axes(backward.dy() / ops::sum(wins, {.axis = axes}), x.shape(), axes)};
}

Spec ArgMax::infer(const Specs& inputs) {
  const Shape& shape = inputs.at(0).shape;
  require(shape.rank() > 0 && shape.back() != 0, "argmax needs values along its axis, got shape {}.", shape);
  return {without_last(shape), DType::int32};
}

Spec SumTo::infer(const Specs& inputs) const {
  require(inputs.at(0).rank() >= shape.rank(), "cannot sum {} to {}.", inputs[0].shape, shape);
  return {shape, inputs[0].dtype};
}
Tensors SumTo::vjp(const Backward& backward) { return {ops::broadcast_to(backward.dy(), backward.x().shape())}; }
Tensors SumTo::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const int added = x.rank() - shape.rank();
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 && (axis < added || shape[axis - added] == 1)) axes.push_back(axis);
  }
  return {ops::reshape(axes.empty() ? x : ops::sum(x, {.axis = axes}), shape)};
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : Tensor(record(SumTo{shape}, {x}));
}

void add_reduce_ops(Registry<OpPtr>& registry) { register_ops<Sum, Max, ArgMax, SumTo>(registry); }

}  // namespace prim

namespace ops {

Tensor sum(const Tensor& x, const ReduceOptions& options) {
  return reduce<prim::Sum>(prim::promote({x}, DType::int32)[0], options);
}
Tensor max(const Tensor& x, const ReduceOptions& options) { return reduce<prim::Max>(x, options); }

Tensor min(const Tensor& x, const ReduceOptions& options) {
  if (x.dtype() == DType::boolean) return logical_not(max(logical_not(x), options));
  // -1 - x reverses the order of integers without overflow.
  return is_floating(x.dtype()) ? -max(-x, options) : -1 - max(-1 - x, options);
}

Tensor mean(const Tensor& x, const ReduceOptions& options) {
  const Tensor values = prim::promote_to_float({x})[0];
  return sum(values, options) / size(x, options.axis, values.dtype());
}

Tensor var(const Tensor& x, const ReduceOptions& options) {
  return mean(square(x - mean(x, {.axis = options.axis, .keepdims = true})), options);
}

Tensor argmax(const Tensor& x, int axis) { return record(prim::ArgMax{}, {moveaxis(x, axis, -1)}); }

}  // namespace ops
}  // namespace lamina
