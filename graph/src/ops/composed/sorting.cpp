#include <lamina/graph/array_ops.h>

#include "ops/along_last.h"
#include "ops/composed/calls.h"

namespace lamina::ops {
namespace {

/// The values in their own type, and their places.
Tensors sorted_rows(const Tensor& x, const prim::Sort& order) {
  const Tensors results = record(order, {x});
  return {cast(results[0], x.dtype()), results[1]};
}

Tensor sorted_along(const Tensor& x, int axis, size_t result) {
  return moveaxis(sorted_rows(moveaxis(x, axis, -1), {})[result], -1, axis);
}

}  // namespace

Tensor sort(const Tensor& x, int axis) {
  return prim::unary_call("sort", "Sort", {{"axis", axis}}, x,
                          [=](const Tensor& v) { return sorted_along(v, axis, 0); });
}

Tensor argsort(const Tensor& x, int axis) {
  return prim::unary_call("argsort", "Argsort", {{"axis", axis}}, x,
                          [=](const Tensor& v) { return sorted_along(v, axis, 1); });
}

TopK top_k(const Tensor& x, int64_t k) {
  const Tensors results = prim::keras_call("top_k", "TopK", {{"k", k}}, {x}, [=](const Tensors& inputs) {
    return sorted_rows(inputs[0], {.descending = true, .count = k});
  });
  return {results[0], results[1]};
}

}  // namespace lamina::ops
