// Writing at indices.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>

#include "ops/arrange.h"
#include "ops/composed/calls.h"
#include "ops/places.h"
#include "ops/promote.h"

namespace lamina::ops {
namespace {

/// Adds rows of any type into zeros of `shape`. Integers are summed as float64, in parts that it holds exactly.
Tensor summed_rows(const Tensor& rows, const Tensor& positions, const Shape& shape) {
  const auto add_up = [&](const Tensor& terms) -> Tensor {
    return record(prim::ScatterAdd{shape}, {terms, prim::as_indices(positions)});
  };
  const auto add_up_integers = [&](const Tensor& terms) {
    return cast(add_up(cast(terms, DType::float64)), DType::int64);
  };
  if (is_floating(rows.dtype())) return cast(add_up(rows), rows.dtype());
  if (rows.dtype() != DType::int64) return cast(add_up_integers(rows), rows.dtype());
  const Tensor high = floor_divide(rows, 0x1p32);
  return add_up_integers(high) * 0x1p32 + add_up_integers(rows - high * 0x1p32);
}

/// The places that `indices` names in a tensor, with the named axes merged into one.
struct ScatterPlan {
  /// A vector with an item for each place.
  Tensor positions;
  /// The values for those places, a row each.
  Tensor rows;
  int named_axes;

  ScatterPlan(const char* function, const Shape& shape, const Tensor& indices, const Tensor& values) {
    const Dim count = indices.rank() > 0 ? indices.shape().back() : unknown;
    require(count.known() && count > 0 && count <= shape.rank(),
            "{} needs indices of shape (…, k), for the first k axes of {}, got shape {}.", function, shape,
            indices.shape());
    named_axes = static_cast<int>(count);
    Shape expected(indices.shape().begin(), indices.shape().end() - 1);
    expected.insert(expected.end(), shape.begin() + named_axes, shape.end());
    require(values.rank() == 0 || compatible(values.shape(), expected),
            "{} needs values of shape {} for indices of shape {} into {}, got {}.", function, expected, indices.shape(),
            shape, values.shape());
    Tensors places = unstack(indices, -1);
    for (int axis = 0; axis < named_axes; ++axis) places[axis] = prim::checked_places(places[axis], shape[axis]);
    positions = prim::flattened(prim::flat_positions(shape, places));
    rows = detail::merge_axes(broadcast_to(values, expected), 0, indices.rank() - 1);
  }
};

Tensor scattered(const Tensor& indices, const Tensor& values, const Shape& shape) {
  const ScatterPlan plan("scatter", shape, indices, values);
  const Shape named(shape.begin(), shape.begin() + plan.named_axes);
  Shape merged(shape.begin() + plan.named_axes, shape.end());
  // Only an op can give a product of open lengths a symbol.
  merged.insert(merged.begin(), named.known() ? named.elements() : prim::flattened(zeros(named)).shape()[0]);
  // Outside a trace, a sum of rows is built only when it is read. A reshape reads it.
  return record(prim::Reshape{shape}, {summed_rows(plan.rows, plan.positions, merged)});
}

/// Each row of the result is gathered from `x` or from the updates, so every value keeps its bits.
Tensor with_updates(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  const ScatterPlan plan("scatter_update", x.shape(), indices, cast(updates, x.dtype()));
  const Tensor table = detail::merge_axes(x, 0, plan.named_axes);
  const Dim length = table.shape()[0];
  // The sort is stable, so the last of equal positions is that of the last update.
  const Tensor order = argsort(plan.positions), sorted = gather(plan.positions, order);
  const Tensor next = slice(concatenate({sorted, tensor({-1}, DType::int64)}), {.start = 1});
  const Tensor winners = summed_rows(where(equal(sorted, next), 0, order + 1), sorted, {length});
  const Tensor sources = where(winners > 0, winners - 1 + size(table, 0), arange(length));
  return cast(reshape(gather(concatenate({table, plan.rows}), sources), x.shape()), x.dtype());
}

Tensor with_block(const Tensor& x, const Tensor& starts, const Tensor& updates) {
  require(starts.shape() == Shape{x.rank()} && updates.rank() == x.rank(),
          "slice_update needs a start and a length for each axis of {}, got starts of shape {} and a block of {}.",
          x.shape(), starts.shape(), updates.shape());
  if (updates.shape().elements() == 0) return x;
  Tensor block = cast(updates, x.dtype()), is_inside = tensor(1, DType::boolean);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim length = x.shape()[axis], width = updates.shape()[axis];
    require(!length.known() || !width.known() || width <= length, "a block of {} does not fit into {}.",
            updates.shape(), x.shape());
    const Tensor last = size(updates, axis, DType::int32) - 1;
    // The gather refuses a block that reaches beyond the axis.
    const Tensor covered = gather(arange(length), prim::from_front(starts[axis], length) + arange(width));
    const Tensor offsets = arange(length) - (max(covered) - last), nearest = clip(offsets, 0, last);
    is_inside = logical_and(is_inside, prim::lying_along(equal(offsets, nearest), axis, x.rank()));
    if (width != length && width != 1) block = take(block, nearest, axis);
  }
  return cast(where(is_inside, block, x), x.dtype());
}

}  // namespace

Tensor scatter(const Tensor& indices, const Tensor& values, const Shape& shape) {
  // A node of a model could not follow an open length among its arguments.
  if (!shape.known()) return scattered(indices, values, shape);
  return prim::keras_call("scatter", "Scatter", {{"shape", write_value(shape)}}, {indices, values},
                          [=](const Tensors& in) { return scattered(in[0], in[1], shape); });
}

Tensor scatter_update(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  return prim::keras_call("scatter_update", "ScatterUpdate", {}, {x, indices, updates},
                          [](const Tensors& in) { return with_updates(in[0], in[1], in[2]); });
}

Tensor slice_update(const Tensor& x, const Tensor& start_indices, const Tensor& updates) {
  return prim::keras_call("slice_update", "SliceUpdate", {}, {x, start_indices, updates},
                          [](const Tensors& in) { return with_block(in[0], in[1], in[2]); });
}

Tensor slice_update(const Tensor& x, const Ints& start_indices, const Tensor& updates) {
  require(std::ssize(start_indices) == x.rank() && updates.rank() == x.rank(),
          "slice_update needs a start and a length for each axis of {}, got the starts {} and a block of {}.",
          x.shape(), start_indices, updates.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim length = x.shape()[axis], width = updates.shape()[axis];
    if (!length.known() || !width.known()) continue;
    const int64_t start = start_indices[axis] + (start_indices[axis] < 0 ? length.code() : 0);
    require(start >= 0 && start <= length - width, "a block of {} at {} does not fit into {}.", updates.shape(),
            start_indices, x.shape());
  }
  return slice_update(x, tensor(start_indices, {start_indices.size()}), updates);
}

Tensor slice_update(const Tensor& x, std::initializer_list<int64_t> start_indices, const Tensor& updates) {
  return slice_update(x, Ints(start_indices), updates);
}

}  // namespace lamina::ops
