#include "backends/cpu/rules/packed_attention.h"

#include <lamina/graph/ops.h>

#include "base/lists.h"
#include "ops/arrange.h"

namespace lamina::cpu {
namespace {

constexpr size_t query_table = 3, key_table = 4, first_attention_mask = 5;

/// The shape of an operand as (rows, heads, depth), with `more` further rows.
Shape as_head_rows(const Shape& shape, int64_t more = 0) {
  return {Shape(shape.begin(), shape.end() - 2).elements() + more, shape.end()[-2], shape.back()};
}

/// (rows…, heads, depth) to (batch, positions, heads, depth), with zeros where the table names no row.
Tensor unpacked_heads(const Tensor& x, const Tensor& table) {
  const Tensor no_row = ops::zeros({1, x.shape().end()[-2], x.shape().back()}, x.dtype());
  return ops::gather(ops::concatenate({no_row, ops::reshape(x, as_head_rows(x.shape()))}, 0), table + 1);
}

Tensor packed_heads(const Tensor& x, const Tensor& table, const Shape& shape) {
  const Shape rows = as_head_rows(shape, 1);
  return ops::reshape(ops::slice(record(prim::ScatterAdd{rows}, {x, table + 1}), {.start = 1}), shape);
}

/// The inputs of the plain op.
Tensors unpacked_inputs(const Tensors& inputs) {
  const Tensor &queries = inputs[query_table], &keys = inputs[key_table];
  const Tensors first = {unpacked_heads(inputs[0], queries), unpacked_heads(inputs[1], keys),
                         unpacked_heads(inputs[2], keys),
                         ops::reshape(keys >= 0, {keys.shape()[0], 1, 1, keys.shape()[1]})};
  return detail::joined(first, detail::part(inputs, first_attention_mask));
}

}  // namespace

Spec PackedAttention::infer(const Specs& inputs) const {
  require(inputs.size() >= first_attention_mask, "{} takes three operands and two tables.", name);
  Specs plain;
  for (size_t i = 0; i < query_table; ++i) {
    const Spec &operand = inputs[i], &table = inputs[i == 0 ? query_table : key_table];
    require(operand.rank() >= 3 && table.rank() == 2 && table.dtype == DType::int32,
            "{} needs an operand (rows…, heads, depth) and a table of int32 (batch, positions), got {} and {}.", name,
            operand, table);
    plain.push_back({{table.shape[0], table.shape[1], operand.shape.end()[-2], operand.shape.back()}, operand.dtype});
  }
  Spec output = inputs[0];
  output.shape.back() = attention.infer(detail::joined(plain, detail::part(inputs, first_attention_mask))).shape.back();
  return output;
}

Tensors PackedAttention::decompose(const Tensors& inputs) const {
  return {packed_heads(record(attention, unpacked_inputs(inputs)), inputs[query_table], infer(specs_of(inputs)).shape)};
}

Specs PackedAttentionGrad::infer(const Specs& inputs) const {
  require(!inputs.empty() && PackedAttention{attention}.infer({inputs.begin(), inputs.end() - 1}) == inputs.back(),
          "{} needs a gradient like the output.", name);
  return {inputs[0], inputs[1], inputs[2]};
}

Tensors PackedAttentionGrad::decompose(const Tensors& inputs) const {
  Tensors plain = unpacked_inputs(inputs);
  plain.back() = unpacked_heads(inputs.back(), inputs[query_table]);
  Tensors gradients = record(prim::DotProductAttentionGrad{attention}, plain);
  for (size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = packed_heads(gradients[i], inputs[i == 0 ? query_table : key_table], inputs[i].shape());
  return gradients;
}

}  // namespace lamina::cpu
