#include "backends/cpu/rules/gathered_matmul.h"

#include <lamina/graph/ops.h>

#include "backends/cpu/rules/rules.h"
#include "functions/control/sparse_step.h"
#include "ops/arrange.h"
#include "ops/reduce.h"

namespace lamina::cpu {
namespace {

/// With fewer rows there are few repeats; with shorter ones, finding them costs as much as multiplying.
constexpr int64_t min_rows = 256, min_row_length = 32;

Tensor unreshaped(const GraphEditor& editor, const Tensor& value) {
  const Node* reshape = editor.producer<prim::Reshape>(value);
  return reshape != nullptr ? unreshaped(editor, reshape->inputs[0]) : value;
}

/// The gather whose rows are those of `matrix`, or null.
const Node* gather_behind(const GraphEditor& editor, const Tensor& matrix) {
  if (matrix.rank() != 2 || matrix.shape()[0] < min_rows || matrix.shape()[1] < min_row_length) return nullptr;
  const Node* gather = editor.producer<prim::Gather>(unreshaped(editor, matrix));
  if (gather == nullptr || gather->inputs[0].rank() != 2) return nullptr;
  return gather->inputs[0].shape()[1] == matrix.shape()[1] ? gather : nullptr;
}

Tensors operands(const Node& gather, const Tensor& weights) {
  return {gather.inputs[0], ops::reshape(gather.inputs[1], {gather.inputs[1].shape().elements()}), weights};
}

/// Whether all that happens to `rows` is that those of one index are added up.
bool is_only_scattered(const GraphEditor& editor, const Tensor& rows, const Tensor& indices) {
  const std::vector<const Node*> readers = editor.readers(rows);
  if (readers.size() != 1 || editor.use_count(rows) != 1) return false;
  const Node& reader = *readers[0];
  if (reader.op->as<prim::Reshape>() != nullptr) return is_only_scattered(editor, reader.outputs[0], indices);
  const bool scatters = reader.op->as<prim::ScatterAdd>() != nullptr ||
                        dynamic_cast<const detail::SparseStep*>(reader.op.get()) != nullptr;
  return scatters && same(reader.inputs[0], rows) &&
         same(unreshaped(editor, reader.inputs[1]), unreshaped(editor, indices));
}

}  // namespace

Spec GatheredMatMul::infer(const Specs& inputs) { return {{inputs[1].shape[0], inputs[2].shape[1]}, inputs[0].dtype}; }

Tensors GatheredMatMul::decompose(const Tensors& inputs) {
  const Tensor product = ops::matmul(ops::gather(inputs[0], inputs[1]), inputs[2]);
  return {inputs.size() > 3 ? product + inputs[3] : product};
}

Specs GatheredMatMulGrad::infer(const Specs& inputs) {
  return {inputs[2], {{inputs[1].shape[0], inputs[0].shape[1]}, inputs[0].dtype}};
}

Tensors GatheredMatMulGrad::decompose(const Tensors& inputs) {
  const Tensor &indices = inputs[1], &dy = inputs[3];
  const Tensor firsts = record(prim::ArgMax{}, {ops::equal(ops::expand_dims(indices, 1), indices)});
  const Tensor sums = record(prim::ScatterAdd{dy.shape()}, {dy, firsts});
  return {record(prim::MatMul{.transpose_a = true}, {ops::gather(inputs[0], indices), dy}),
          record(prim::MatMul{.transpose_b = true}, {sums, inputs[2]})};
}

// matmul(gather(table, indices), weights) + bias -> one op
void fuse_gather(GraphEditor& editor, const Node& node) {
  const std::optional<Fused<prim::MatMul>> op = as_fused<prim::MatMul>(*node.op);
  if (!op || op->product.transpose_a || op->product.transpose_b || op->steps.addend || op->steps.has_ending()) return;
  const Node* gather = gather_behind(editor, node.inputs[0]);
  if (gather == nullptr || node.outputs[0].dtype() != DType::float32) return;
  const Tensors inputs = operands(*gather, node.inputs[1]);
  editor.replace(node.outputs[0], record(GatheredMatMul{}, op->steps.bias ? with(inputs, node.inputs[2]) : inputs));
}

// scatter(matmul(dy, weightsᵀ), indices) and matmul(gather(table, indices)ᵀ, dy) -> one op, and the scatter
void fuse_gather_grad(GraphEditor& editor, const Node& node) {
  const auto* op = float_op<prim::MatMul>(node);
  // Computed weights might depend on the other product.
  if (op == nullptr || op->transpose_a || !op->transpose_b || editor.producer(node.inputs[1]) != nullptr) return;
  const Tensor &dy = node.inputs[0], &weights = node.inputs[1];
  for (const Node* other : editor.readers(dy)) {
    const auto* product = other->op->as<prim::MatMul>();
    if (product == nullptr || !product->transpose_a || product->transpose_b || !same(other->inputs[1], dy)) continue;
    const Node* gather = gather_behind(editor, other->inputs[0]);
    if (gather == nullptr || editor.producer(gather->inputs[0]) != nullptr ||
        other->outputs[0].shape() != weights.shape())
      continue;
    if (!is_only_scattered(editor, node.outputs[0], gather->inputs[1])) continue;
    return replace_all(editor, {other->outputs[0], node.outputs[0]},
                       record(GatheredMatMulGrad{}, with(operands(*gather, weights), dy)));
  }
}

}  // namespace lamina::cpu
