#include "ops/stored_products.h"

#include <lamina/graph/math_ops.h>
#include <lamina/graph/ops.h>

#include "base/storage_types.h"
#include "ops/checks.h"
#include "ops/matmul.h"
#include "ops/promote.h"

namespace lamina {
namespace {

bool computes_in_floats(const Spec& x) { return x.dtype == DType::float32 || x.dtype == DType::float64; }

Spec stored_product_spec(const Spec& x, const Spec& kernel, bool transpose_b, std::string_view op) {
  require(computes_in_floats(x), "{} needs float32 or float64 inputs, got {}.", op, x);
  require(x.rank() == 2 && kernel.rank() == 2 && compatible(x.shape[1], kernel.shape[transpose_b ? 1 : 0]),
          "{} needs shapes (m, k) and {}, got {} and {}.", op, transpose_b ? "(n, k)" : "(k, n)", x.shape,
          kernel.shape);
  return {{x.shape[0], kernel.shape[transpose_b ? 0 : 1]}, x.dtype};
}

/// Applies a product of matrices to the last axis of `x`.
template <class Product>
Tensor product_of_rows(const Tensor& x, const Product& product) {
  require(x.rank() > 0, "a product with a kernel needs an input with at least one axis.");
  if (x.rank() == 2) return product(x);
  Shape shape = prim::without_last(x.shape());
  const Tensor y = product(ops::reshape(x, {shape.elements(), x.shape().back()}));
  shape.push_back(y.shape()[1]);
  return ops::reshape(y, shape);
}

}  // namespace

namespace prim {

Spec WideningMatMul::infer(const Specs& inputs) const {
  require_count(inputs, 2, name);
  const DType dtype = inputs[1].dtype;
  require(is_floating(dtype) || dtype == DType::int8, "{} needs a kernel of floats or int8, got {}.", name, inputs[1]);
  return stored_product_spec(inputs[0], inputs[1], transpose_b, name);
}

Tensors WideningMatMul::vjp(const Backward& backward) const {
  const Tensor &x = backward.x(0), &kernel = backward.x(1), &dy = backward.dy();
  Tensors gradients(2);
  if (backward.needs[0]) gradients[0] = record(WideningMatMul{!transpose_b}, {dy, kernel});
  if (backward.needs[1] && is_floating(kernel.dtype()))
    gradients[1] = record(MatMul{.transpose_a = true}, {transpose_b ? dy : x, transpose_b ? x : dy});
  return gradients;
}

Tensors WideningMatMul::decompose(const Tensors& inputs) const {
  return record(MatMul{.transpose_b = transpose_b}, {inputs[0], ops::cast(inputs[1], inputs[0].dtype())});
}

Specs QuantizeRows::infer(const Specs& inputs) {
  require_count(inputs, 1, name);
  const Spec& x = inputs[0];
  require(computes_in_floats(x) && x.rank() == 2, "{} needs a matrix of floats, got {}.", name, x);
  return {{x.shape, DType::int8}, {{x.shape[0], 1}, x.dtype}};
}

Tensors QuantizeRows::decompose(const Tensors& inputs) {
  const Tensor& x = inputs[0];
  const Tensor scale = double{limit} / (ops::max(ops::abs(x), {.axis = 1, .keepdims = true}) + double{epsilon});
  // No product passes 127 by more than a rounding error, so Keras's clipping changes nothing.
  return {ops::cast(ops::round(x * scale), DType::int8), scale};
}

Spec Int8MatMul::infer(const Specs& inputs) const {
  require_count(inputs, 3, name);
  const Spec &kernel = inputs[1], &scale = inputs[2];
  require(kernel.dtype == DType::int8 && kernel.shape.known(), "{} needs an int8 kernel of a known shape, got {}.",
          name, kernel);
  Spec result = stored_product_spec(inputs[0], kernel, transpose_b, name);
  require(scale.dtype == result.dtype && scale.shape == Shape{result.shape[1]},
          "{} needs a scale for each column of its result, {}, got {}.", name, result, scale);
  const int64_t depth = kernel.shape[transpose_b ? 1 : 0];
  require(depth > 0 && depth <= most_depth, "{} takes rows of 1 to {} values, got {}.", name, most_depth, depth);
  return result;
}

Tensors Int8MatMul::vjp(const Backward& backward) const {
  Tensors gradients(3);
  if (backward.needs[0])
    gradients[0] = record(WideningMatMul{!transpose_b}, {backward.dy() / backward.x(2), backward.x(1)});
  return gradients;
}

Tensors Int8MatMul::decompose(const Tensors& inputs) const {
  const Tensors quantized = record(QuantizeRows{}, {inputs[0]});
  return record(QuantizedMatMul{transpose_b}, {quantized[0], inputs[1], quantized[1], inputs[2]});
}

Spec QuantizedMatMul::infer(const Specs& inputs) const {
  require_count(inputs, 4, name);
  const Spec &rows = inputs[0], &scale = inputs[2];
  Spec result = Int8MatMul{transpose_b}.infer({{rows.shape, scale.dtype}, inputs[1], inputs[3]});
  require(rows.dtype == DType::int8 && scale.rank() == 2 && compatible(scale.shape[0], rows.shape[0]) &&
              scale.shape[1] == 1,
          "{} needs int8 rows and a column of their scales, got {} and {}.", name, rows, scale);
  return result;
}

Tensors QuantizedMatMul::decompose(const Tensors& inputs) const {
  const Tensor &rows = inputs[0], &kernel = inputs[1], &scale = inputs[2];
  const int axis = transpose_b ? 1 : 0;
  const int64_t depth = kernel.shape()[axis];
  Tensor sums;
  for (int64_t first = 0; first < depth; first += exact_depth) {
    const auto part = [&](const Tensor& matrix, int along) {
      return ops::cast(ops::slice(matrix, {.axis = along, .start = first, .stop = first + exact_depth}),
                       DType::float32);
    };
    const Tensor product = record(MatMul{.transpose_b = transpose_b}, {part(rows, 1), part(kernel, axis)});
    const Tensor whole = ops::cast(product, DType::int32);
    sums = sums.defined() ? sums + whole : whole;
  }
  return {ops::cast(sums, scale.dtype()) / (scale * inputs[3])};
}

void add_stored_product_ops(Registry<OpPtr>& registry) {
  register_ops<WideningMatMul, QuantizeRows, Int8MatMul, QuantizedMatMul>(registry);
}

}  // namespace prim

Tensor detail::widening_matmul(const Tensor& x, const Tensor& kernel, bool is_transposed) {
  return product_of_rows(prim::promote_to_float({x})[0], [&](const Tensor& rows) -> Tensor {
    if (rows.dtype() == DType::float32 && is_storage_type(kernel.dtype()))
      return record(prim::WideningMatMul{is_transposed}, {rows, kernel});
    return record(prim::MatMul{.transpose_b = is_transposed}, prim::promote_to_float({rows, kernel}));
  });
}

Tensor detail::int8_matmul(const Tensor& x, const Tensor& kernel, const Tensor& kernel_scale, bool is_transposed) {
  return product_of_rows(prim::promote_to_float({x})[0], [&](const Tensor& rows) -> Tensor {
    const Tensor scale = ops::reshape(ops::cast(kernel_scale, rows.dtype()), {kernel_scale.shape().elements()});
    return record(prim::Int8MatMul{is_transposed}, {rows, kernel, scale});
  });
}

}  // namespace lamina
