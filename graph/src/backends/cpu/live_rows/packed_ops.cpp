#include "backends/cpu/live_rows/packed_ops.h"

#include <lamina/graph/ops.h>

#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/rules/fused_stored_products.h"
#include "ops/random.h"

namespace lamina::cpu {
namespace {

/// `x` with zeros in the rows whose flag is false.
Tensor only_where(const Tensor& flags, const Tensor& x) {
  Shape shape(x.shape().size(), 1);
  shape[0] = x.shape()[0];
  return ops::cast(ops::where(ops::reshape(flags, shape), x, tensor(0, x.dtype())), x.dtype());
}

}  // namespace

Specs FindRows::infer(const Specs& inputs) const {
  return {{{capacity}, DType::int32}, {inputs[0].shape, DType::int32}, {{}, DType::int32}};
}

Tensors FindRows::decompose(const Tensors& inputs) const {
  const Tensor &flags = inputs[0], indices = ops::arange(flags.shape()[0]);
  const auto count = [](const Tensor& truths) { return ops::sum(ops::cast(truths, DType::int32), {.axis = -1}); };
  const Tensor places = ops::where(flags, count(ops::logical_and(flags, indices < ops::expand_dims(indices, 1))), -1);
  const Tensor is_there = ops::equal(ops::expand_dims(ops::arange(capacity), 1), places);
  return {ops::max(ops::where(is_there, indices, -1), {.axis = 1}), places, count(flags)};
}

Spec TakeRows::infer(const Specs& inputs) {
  return {with_rows(inputs[0].shape, 1, inputs[1].shape[0]), inputs[0].dtype};
}

Tensors TakeRows::decompose(const Tensors& inputs) {
  return {only_where(inputs[1] >= 0, ops::gather(inputs[0], ops::maximum(inputs[1], 0)))};
}

Tensors FirstRows::decompose(const Tensors& inputs) {
  return {only_where(ops::arange(inputs[0].shape()[0]) < inputs[1], inputs[0])};
}

Tensors PackedDropout::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor factors = record(prim::Dropout{rate}, {ops::ones(with_rows(x.shape(), 1, rows), x.dtype()), inputs[1]});
  return {only_where(inputs[2] >= 0, x * ops::gather(factors, ops::maximum(inputs[2], 0)))};
}

Specs OnLiveRows::infer(const Specs& inputs) const { return op->infer(detail::part(inputs, 0, inputs.size() - 1)); }

std::optional<Tensors> OnLiveRows::decompose(const Tensors& inputs) const {
  const auto cut = [&](Tensors values, const detail::Mask& has_rows) {
    for (const int64_t i : detail::positions_of(has_rows)) values[i] = record(FirstRows{}, {values[i], inputs.back()});
    return values;
  };
  return cut(record_op(op, cut(detail::part(inputs, 0, inputs.size() - 1), input_has_rows)), output_has_rows);
}

Specs OnLiveRows::inputs_for(int64_t rows) const {
  Specs specs = replaced[0].inputs;
  for (const int64_t i : detail::positions_of(input_has_rows)) specs[i].shape[0] = rows;
  return specs;
}

bool is_dense_product(const Op& op) {
  return is_any_of<prim::MatMul, Fused<prim::MatMul>, prim::WideningMatMul, Fused<prim::WideningMatMul>,
                   prim::QuantizedMatMul, Fused<prim::QuantizedMatMul>>(op);
}

}  // namespace lamina::cpu
