#include "ops/places.h"

#include <lamina/graph/error.h>
#include <lamina/graph/network_ops.h>

#include "ops/promote.h"

namespace lamina::prim {

Tensor length_as_tensor(Dim length) {
  return length.known() ? tensor(Ints{length.code()}, {}) : ops::size(ops::arange(length));
}

Tensor from_front(const Tensor& indices, Dim length) {
  require(indices.dtype() != DType::boolean,
          "indices are whole numbers, got {}. The number of values that a mask picks is not known beforehand, so use "
          "ops::where.",
          indices.spec());
  // In floats, the sum would round a fraction away, or round to another place of a long axis.
  const Tensor whole = as_indices(indices), wrapped = whole + ops::cast(length_as_tensor(length), DType::int32);
  return ops::where(ops::logical_and(whole < 0, wrapped >= 0), wrapped, whole);
}

Tensor checked_places(const Tensor& indices, Dim length) {
  return ops::gather(ops::arange(length), from_front(indices, length));
}

Tensor flat_positions(const Shape& shape, const Tensors& places) {
  // They are int64, so that a position beyond int32 is refused, and does not wrap around.
  Tensor positions = ops::cast(places.at(0), DType::int64);
  for (size_t axis = 1; axis < places.size(); ++axis)
    positions = positions * length_as_tensor(shape[axis]) + places[axis];
  return positions;
}

Tensor positions_along(const Shape& shape, const Tensor& places, int axis) {
  Tensors all;
  for (int other = 0; other < shape.rank(); ++other)
    all.push_back(other == axis ? places : lying_along(ops::arange(shape[other]), other, shape.rank()));
  return flat_positions(shape, all);
}

Tensor lying_along(const Tensor& vector, int axis, int rank) {
  Shape shape(rank, Dim(1));
  shape[axis] = vector.shape()[0];
  return ops::reshape(vector, shape);
}

Tensor flattened(const Tensor& x) { return detail::merge_axes(x, 0, x.rank()); }

}  // namespace lamina::prim
