// The public functions that make and arrange tensors.

#include <lamina/graph/network_ops.h>

#include <algorithm>
#include <numeric>

#include "ops/arrange.h"
#include "ops/composites.h"
#include "ops/promote.h"

namespace lamina::ops {
namespace {

Ints all_axes(const Tensor& x) {
  Ints axes(x.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Tensor full(const Shape& shape, double value, DType dtype) { return broadcast_to(tensor(value, dtype), shape); }
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype()); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), x.dtype()); }
Tensor arange(Dim length, DType dtype) { return cast(record(prim::Arange{{length}}, {}), dtype); }

Tensor size(const Tensor& x, const IntList& axes, DType dtype) {
  Ints counted = axes.empty() ? all_axes(x) : Ints(axes);
  Shape lengths;
  for (int64_t& axis : counted) lengths.push_back(x.shape()[axis = x.shape().axis(axis)]);
  if (lengths.known()) return tensor(static_cast<double>(lengths.elements()), dtype);
  return cast(record(prim::Size{counted}, {x}), dtype);
}

Tensor one_hot(const Tensor& indices, Dim classes, DType dtype) {
  return cast(equal(expand_dims(indices, -1), arange(classes)), dtype);
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : Tensor(record(prim::Reshape{shape}, {x}));
}

Tensor expand_dims(const Tensor& x, int axis) {
  require(axis >= -x.rank() - 1 && axis <= x.rank(), "cannot add axis {} to shape {}.", axis, x.shape());
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int axis) {
  Shape shape = x.shape();
  const auto dim = shape.begin() + shape.axis(axis);
  require(compatible(*dim, 1), "squeeze needs length 1 at axis {}, got shape {}.", axis, shape);
  shape.erase(dim);
  return reshape(x, shape);
}

Tensor transpose(const Tensor& x, const Ints& axes) {
  Ints order = axes.empty() ? all_axes(x) : Ints(axes);
  if (axes.empty()) std::reverse(order.begin(), order.end());
  for (int64_t& axis : order) axis = x.shape().axis(axis);
  return order == all_axes(x) ? x : Tensor(record(prim::Transpose{order}, {x}));
}

Tensor moveaxis(const Tensor& x, int from, int to) {
  Ints order = all_axes(x);
  order.erase(order.begin() + x.shape().axis(from));
  order.insert(order.begin() + x.shape().axis(to), x.shape().axis(from));
  return transpose(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : Tensor(record(prim::BroadcastTo{shape}, {x}));
}

Tensor concatenate(const Tensors& parts, int axis) {
  require(!parts.empty(), "concatenate needs at least one tensor.");
  return record(prim::Concatenate{parts[0].shape().axis(axis)}, prim::promote({parts.begin(), parts.end()}));
}

Tensor stack(const Tensors& parts, int axis) {
  Tensors expanded;
  for (const Tensor& part : parts) expanded.push_back(expand_dims(part, axis));
  return concatenate(expanded, axis);
}

Tensor slice(const Tensor& x, const SliceOptions& options) {
  require(options.step > 0, "slice needs a positive step, got {}.", options.step);
  return record(prim::Slice{{x.shape().axis(options.axis), options.start, options.stop, options.step}}, {x});
}

Tensor gather(const Tensor& x, const Tensor& indices) { return record(prim::Gather{}, {x, prim::as_indices(indices)}); }

}  // namespace lamina::ops

namespace lamina::detail {

Tensor merge_axes(const Tensor& x, int first, int end) {
  if (end == first + 1) return x;
  Shape shape = x.shape();
  const Dim length = Shape(shape.begin() + first, shape.begin() + end).elements();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), length.known() ? length : unknown);
  return ops::reshape(x, shape);
}

Tensor sum_by_index(const Tensor& values, const Tensor& indices, int64_t count) {
  return record(prim::ScatterAdd{{count}}, {values, prim::as_indices(indices)});
}

}  // namespace lamina::detail
