#include "compiler/simplify.h"

#include <algorithm>
#include <array>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace lamina::detail {
namespace {

// reshape(reshape(x)) -> reshape(x), or x
void merge_reshapes(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Reshape>() == nullptr) return;
  const Node* inner = editor.producer<prim::Reshape>(node.inputs[0]);
  if (inner == nullptr) return;
  const Tensor &x = inner->inputs[0], &y = node.outputs[0];
  editor.replace(y, x.shape() == y.shape() ? x : Tensor(record(prim::Reshape{y.shape()}, {x})));
}

// broadcast_to(x) * y -> x * y, where the product broadcasts anyway
void drop_broadcast(GraphEditor& editor, const Node& node) {
  const Op& op = *node.op;
  if (!op.as<prim::Add>() && !op.as<prim::Subtract>() && !op.as<prim::Multiply>() && !op.as<prim::Divide>()) return;
  for (const size_t side : {0, 1}) {
    const Node* broadcast = editor.producer<prim::BroadcastTo>(node.inputs[side]);
    if (broadcast == nullptr || node.inputs[1 - side].shape() != node.outputs[0].shape()) continue;
    Tensors inputs = node.inputs;
    inputs[side] = broadcast->inputs[0];
    return editor.replace(node.outputs[0], record_op(node.op, inputs));
  }
}

// x * 1 -> x
void drop_times_one(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Multiply>() == nullptr) return;
  for (const size_t side : {0, 1}) {
    const Tensor &factor = node.inputs[side], &x = node.inputs[1 - side];
    if (factor.concrete() && factor.shape().elements() == 1 && factor.item<double>() == 1 &&
        x.spec() == node.outputs[0].spec()) {
      return editor.replace(node.outputs[0], x);
    }
  }
}

// matmul(transpose(a), b) -> matmul with a flag
void fold_transposes(GraphEditor& editor, const Node& node) {
  const auto* matmul = node.op->as<prim::MatMul>();
  if (matmul == nullptr || node.outputs[0].rank() != 2) return;
  prim::MatMul folded = *matmul;
  Tensors inputs = node.inputs;
  bool changed = false;
  for (const size_t side : {0, 1}) {
    const Node* transpose = editor.producer<prim::Transpose>(inputs[side]);
    if (transpose == nullptr || transpose->op->as<prim::Transpose>()->axes != Ints{1, 0}) continue;
    inputs[side] = transpose->inputs[0];
    bool& flag = side == 0 ? folded.transpose_a : folded.transpose_b;
    flag = !flag;
    changed = true;
  }
  if (changed) editor.replace(node.outputs[0], record(folded, inputs));
}

// cast(reshape(cast(x))) -> reshape(x), where x has a storage type and is only widened on the way
void drop_widening(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Cast>() == nullptr) return;
  const Tensor& y = node.outputs[0];
  const Node* maker = editor.producer(node.inputs[0]);
  while (maker != nullptr && maker->op->as<prim::Reshape>() != nullptr) maker = editor.producer(maker->inputs[0]);
  if (maker == nullptr || maker->op->as<prim::Cast>() == nullptr) return;
  const Tensor& x = maker->inputs[0];
  if (x.dtype() == y.dtype() && maker->outputs[0].dtype() == arithmetic_type(x.dtype()))
    editor.replace(y, x.shape() == y.shape() ? x : Tensor(record(prim::Reshape{y.shape()}, {x})));
}

constexpr std::array rules = {
    RewriteRule{"merge_reshapes", merge_reshapes}, RewriteRule{"drop_broadcast", drop_broadcast},
    RewriteRule{"drop_times_one", drop_times_one}, RewriteRule{"fold_transposes", fold_transposes},
    RewriteRule{"drop_widening", drop_widening},
};

}  // namespace

std::span<const RewriteRule> simplification_rules() { return rules; }

}  // namespace lamina::detail
