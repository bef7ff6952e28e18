// The ops that ONNX lacks, in ops that it has.

#include <lamina/graph/ops.h>

#include "onnx/rules.h"
#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/elementwise_facts.h"
#include "ops/reduce.h"

namespace lamina::detail {
namespace {

/// log(1 + x) is exact for the sum as it was rounded, and the ratio makes up for that rounding.
Tensor log1p_from_log(const Tensor& x) {
  const Tensor sum = x + 1, rounded = sum - 1, logarithm = ops::log(sum);
  return ops::where(x < 1, ops::where(ops::equal(rounded, 0), x, logarithm * (x / rounded)), logarithm);
}

/// Undefined for any other op.
Tensor function_from_others(const Op& op, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  if (op.as<prim::Rsqrt>() != nullptr) return 1 / ops::sqrt(x);
  // Unlike exp(x) - 1, this keeps its digits near 0.
  if (op.as<prim::Expm1>() != nullptr) return ops::tanh(x * 0.5) * (ops::exp(x) + 1);
  if (op.as<prim::Log1p>() != nullptr) return log1p_from_log(x);
  if (op.as<prim::Relu>() != nullptr) return ops::maximum(x, 0);
  if (op.as<prim::Softplus>() != nullptr) return ops::relu(x) + ops::log1p(ops::exp(-ops::abs(x)));
  if (op.as<prim::ReluGrad>() != nullptr) return ops::where(x <= 0, 0, inputs[1]);
  return {};
}

/// ONNX computes little on bools.
Tensors through_integers(const Node& node) {
  Tensors inputs = node.inputs;
  for (size_t i = node.op->as<prim::Where>() != nullptr ? 1 : 0; i < inputs.size(); ++i)
    inputs[i] = ops::cast(inputs[i], DType::int32);
  Tensors outputs = record_op(node.op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = ops::cast(outputs[i], node.outputs[i].dtype());
  return outputs;
}

bool computes_on_bools(const Node& node) {
  const Op& op = *node.op;
  return node.inputs.back().dtype() == DType::boolean &&
         (prim::elementwise_facts(op) != nullptr || op.as<prim::Max>() != nullptr || op.as<prim::ArgMax>() != nullptr ||
          op.as<prim::Sort>() != nullptr);
}

Tensor unslice_by_scattering(const prim::Unslice& op, const Tensor& x) {
  const int axis = op.shape.axis(op.range.axis);
  const Tensor rows = ops::moveaxis(x, axis, 0);
  Shape shape = rows.shape();
  shape[0] = op.shape[axis];
  prim::Range range = op.range;
  range.axis = 0;
  const Tensor places = record(prim::Slice{range}, {ops::arange(shape[0])});
  return ops::moveaxis(record(prim::ScatterAdd{shape}, {rows, places}), 0, axis);
}

}  // namespace

std::optional<Tensors> decomposed_for_onnx(const Node& node) {
  const Op& op = *node.op;
  if (node.inputs.empty()) return {};
  if (computes_on_bools(node)) return through_integers(node);
  if (const Tensor y = function_from_others(op, node.inputs); y.defined()) return Tensors{y};
  if (const auto* unslice = op.as<prim::Unslice>()) return Tensors{unslice_by_scattering(*unslice, node.inputs[0])};
  if (const auto* resize = op.as<prim::Resize>()) return Tensors{resized_axis_by_axis(*resize, node.inputs[0])};
  return {};
}

}  // namespace lamina::detail
