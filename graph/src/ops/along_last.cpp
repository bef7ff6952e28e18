#include "ops/along_last.h"

#include <lamina/graph/math_ops.h>

#include "ops/arrange.h"
#include "ops/checks.h"
#include "ops/places.h"
#include "ops/promote.h"

namespace lamina::prim {
namespace {

// Up to here, a GPU compares all pairs of a row in a few passes, which spares the trip to the host.
constexpr int64_t longest_compared_row = 256;

}  // namespace

Spec CumulativeSum::infer(const Specs& inputs) {
  require_count(inputs, 1, name);
  require(inputs[0].rank() > 0 && inputs[0].dtype != DType::boolean, "cumsum needs numbers along an axis, got {}.",
          inputs[0]);
  return inputs[0];
}
Tensors CumulativeSum::vjp(const Backward& backward) const { return record(CumulativeSum{!reverse}, {backward.dy()}); }

/// Hillis and Steele's scan: after each step, a place holds the sum of twice as many values.
Tensors CumulativeSum::decompose(const Tensors& inputs) const {
  Tensor x = inputs[0];
  const int last = x.rank() - 1;
  const int64_t length = x.shape().back();
  for (int64_t distance = 1; distance < length; distance *= 2) {
    const Range early = {last, 0, length - distance, 1}, late = {last, distance, length, 1};
    const Tensor terms = record(Slice{reverse ? late : early}, {x});
    x += record(Unslice{reverse ? early : late, x.shape()}, {terms})[0];
  }
  return {x};
}

Specs Sort::infer(const Specs& inputs) const {
  require_count(inputs, 1, name);
  Shape shape = inputs[0].shape;
  require(shape.rank() > 0, "sorting needs an axis, got a scalar.");
  require(!shape.back().known() || shape.back() <= INT32_MAX, "cannot sort more than {} values, got shape {}.",
          INT32_MAX, shape);
  if (count) {
    require(*count >= 0 && (!shape.back().known() || *count <= shape.back()),
            "top_k needs a k from 0 to the length of the last axis, got {} for shape {}.", *count, shape);
    shape.back() = *count;
  }
  return {{shape, inputs[0].dtype}, {shape, DType::int32}};
}

Tensors Sort::vjp(const Backward& backward) {
  const Tensor& x = backward.x();
  const Tensor positions = positions_along(x.shape(), backward.outputs[1], x.rank() - 1);
  const Tensor flat = record(ScatterAdd{flattened(x).shape()}, {backward.dy(), as_indices(positions)});
  return {ops::reshape(flat, x.shape())};
}

std::optional<Tensors> Sort::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Dim length = x.shape().back();
  if (!length.known() || length > longest_compared_row) return {};
  const auto is_less = [](const Tensor& a, const Tensor& b) {
    return ops::where(ops::isnan(b), ops::equal(a, a), a < b);
  };
  const auto goes_before = [&](const Tensor& a, const Tensor& b) { return descending ? is_less(b, a) : is_less(a, b); };
  const Tensor own = ops::expand_dims(x, -1), other = ops::expand_dims(x, -2), places = ops::arange(length);
  const Tensor is_earlier = places < ops::expand_dims(places, -1);
  const Tensor comes_first = ops::where(is_earlier, ops::logical_not(goes_before(own, other)), goes_before(other, own));
  const Tensor ranks = ops::sum(comes_first, {.axis = -1});
  const Tensor wanted = ops::expand_dims(ops::arange(count.value_or(length)), -1);
  const Tensor order = ops::sum(ops::where(ops::equal(ops::expand_dims(ranks, -2), wanted), places, 0), {.axis = -1});
  return Tensors{ops::gather(flattened(x), positions_along(x.shape(), order, x.rank() - 1)), order};
}

}  // namespace lamina::prim
