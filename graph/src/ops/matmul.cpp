#include "ops/matmul.h"

#include <algorithm>

#include "ir/tensor_state.h"
#include "ops/checks.h"
#include "ops/composites.h"
#include "ops/elementwise.h"
#include "ops/keras_call.h"
#include "ops/promote.h"
#include "ops/sparse_rows.h"

namespace lamina {
namespace {

/// Whether the op itself takes these shapes, or does once the leading axes of `a` are merged.
bool is_plain_product(const Shape& a, const Shape& b) {
  if (a.rank() < 2 || b.rank() < 2) return false;
  if (b.rank() == 2) return true;
  return std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2, [](Dim x, Dim y) { return (x == 1) == (y == 1); });
}

/// As in NumPy, a vector counts as a row or a column, and the leading axes broadcast.
Tensor broadcast_product(const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0 && compatible(a.shape().back(), b.shape()[std::max(b.rank() - 2, 0)]),
          "matmul needs shapes (…, m, k) and (…, k, n), got {} and {}.", a.shape(), b.shape());
  if (b.rank() == 1) return ops::squeeze(ops::matmul(a, ops::expand_dims(b, -1)), -1);
  if (a.rank() == 1) return ops::squeeze(ops::matmul(ops::expand_dims(a, 0), b), -2);
  const auto leading_of = [](const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  Shape left = leading_of(a), right = leading_of(b);
  const size_t rank = prim::broadcast_shapes(left, right, "matmul").size();
  left.insert(left.begin(), rank - left.size(), 1);
  right.insert(right.begin(), rank - right.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (left[axis] == 1) left[axis] = right[axis];
    if (right[axis] == 1) right[axis] = left[axis];
  }
  left.insert(left.end(), a.shape().end() - 2, a.shape().end());
  right.insert(right.end(), b.shape().end() - 2, b.shape().end());
  return ops::matmul(ops::broadcast_to(a, left), ops::broadcast_to(b, right));
}

}  // namespace

namespace prim {

Spec MatMul::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  const int last = a.rank() - 1;
  bool fits = a.rank() >= 2 && a.rank() == b.rank() &&
              compatible(a[transpose_a ? last - 1 : last], b[transpose_b ? last : last - 1]);
  Shape shape;
  for (int axis = 0; fits && axis < last - 1; ++axis) {
    fits = compatible(a[axis], b[axis]);
    shape.push_back(merged(a[axis], b[axis]));
  }
  require(fits, "matmul needs shapes (…, m, k) and (…, k, n), got {} and {}.", a, b);
  shape.push_back(a[transpose_a ? last : last - 1]);
  shape.push_back(b[transpose_b ? last - 1 : last]);
  return {shape, dtype};
}

Tensors MatMul::vjp(const Backward& backward) const {
  const Tensor &a = backward.x(0), &b = backward.x(1), &dy = backward.dy();
  Tensors gradients(2);
  if (backward.needs[0]) {
    gradients[0] =
        transpose_a ? record(MatMul{transpose_b, true}, {b, dy}) : record(MatMul{false, !transpose_b}, {dy, b});
  }
  if (backward.needs[1]) {
    gradients[1] =
        transpose_b ? record(MatMul{true, transpose_a}, {dy, a}) : record(MatMul{!transpose_a, false}, {a, dy});
  }
  return gradients;
}

void add_matmul_ops(Registry<OpPtr>& registry) { register_ops<MatMul>(registry); }

}  // namespace prim

Tensor detail::sparse_rows(const Tensor& values, const Tensor& slots, Dim width) {
  Tensor rows = ops::sum(ops::one_hot(slots, width, values.dtype()) * ops::expand_dims(values, -1), {.axis = 1});
  rows.identity()->row_values = values;
  rows.identity()->row_slots = slots;
  return rows;
}

bool detail::has_sparse_rows(const Tensor& x) { return x.defined() && x.identity()->row_slots.defined(); }

Tensor ops::matmul(const Tensor& a, const Tensor& b) {
  if (detail::has_sparse_rows(a) && b.rank() == 2 && b.shape()[0] == a.shape()[1])
    return sum(gather(b, a.identity()->row_slots) * expand_dims(a.identity()->row_values, -1), {.axis = 1});
  if (!is_plain_product(a.shape(), b.shape()))
    return prim::keras_call("matmul", "Matmul", {}, {a, b},
                            [](const Tensors& in) { return broadcast_product(in[0], in[1]); });
  const Tensors operands = prim::promote_to_float({a, b});
  if (b.rank() != 2 || a.rank() <= 2) return record(prim::MatMul{}, operands);
  require(compatible(a.shape().back(), b.shape()[0]), "matmul needs shapes (…, k) and (k, n), got {} and {}.",
          a.shape(), b.shape());
  Shape shape = prim::without_last(a.shape());
  const Tensor rows = reshape(operands[0], {shape.elements(), a.shape().back()});
  shape.push_back(b.shape()[1]);
  return reshape(record(prim::MatMul{}, {rows, operands[1]}), shape);
}

}  // namespace lamina
