#include "functions/serving/fold_weights.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "functions/bodies/call.h"
#include "ir/host_kernel.h"
#include "ir/replay.h"
#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace lamina::detail {
namespace {

/// Whether computing it now leaves about as many constants as it takes, which a broadcast does not.
bool is_worth_folding(const Op& op, const Tensors& inputs) {
  if (op.effect() != Effect::pure || host_kernel_of(op) != nullptr) return false;
  size_t bytes = 1 << 10;
  for (const Tensor& input : inputs) {
    if (!input.concrete()) return false;
    bytes += input.spec().bytes();
  }
  const Specs outputs = op.infer(specs_of(inputs));
  return std::all_of(outputs.begin(), outputs.end(),
                     [&](const Spec& output) { return output.shape.known() && output.bytes() <= bytes; });
}

Tensors replay_folding(const Graph& graph, const Tensors& inputs) {
  Replay replay;
  OriginMover inside(nullptr, current_origin());
  replay.bind(graph.inputs, inputs);
  for (const Node& node : graph.nodes) {
    const OriginScope origin(inside(node.origin));
    const OpPtr op = replay.dims.resolve(node.op);
    const Tensors values = replay.values(node.inputs);
    if (const Call* call = as_call(*op)) {
      replay.bind(node.outputs, replay_folding(call->bodies[0]->graph(), values));
      continue;
    }
    std::optional<EagerScope> now;
    if (is_worth_folding(*op, values)) now.emplace();
    replay.bind(node.outputs, record_op(op, values));
  }
  return replay.values(graph.outputs);
}

class AffineFolder {
 public:
  explicit AffineFolder(Graph& graph) {
    for (const Tensor& output : graph.outputs) ++uses_[output.identity()];
    for (const Node& node : graph.nodes) {
      for (const Tensor& input : node.inputs) ++uses_[input.identity()];
    }
    for (Node& node : graph.nodes) {
      if (node.op->as<prim::Multiply>() != nullptr && is_by_channel(node) && scale(node.inputs[0], node.inputs[1]))
        bypass(node);
      if (node.op->as<prim::Add>() != nullptr && is_by_channel(node) && shift(node.inputs[0], node.inputs[1]))
        bypass(node);
      for (const Tensor& output : node.outputs) producers_[output.identity()] = &node;
    }
  }

 private:
  /// Whether its second input is a constant for each channel of the first, or one for all.
  static bool is_by_channel(const Node& node) {
    const Tensor &x = node.inputs[0], &constant = node.inputs[1];
    return constant.concrete() && is_floating(constant.dtype()) && x.rank() > 0 &&
           (constant.rank() == 0 || constant.shape() == Shape{x.shape().back()});
  }

  static void bypass(Node& node) {
    node.inputs.resize(1);
    node.op = std::make_shared<OpOf<prim::Reshape>>(prim::Reshape{node.inputs[0].shape()});
  }

  /// The node that makes `value` for one reader alone, seen through reshapes that keep the channels; or null.
  Node* sole_source(const Tensor& value) {
    const auto found = producers_.find(value.identity());
    if (found == producers_.end() || uses_[value.identity()] != 1) return nullptr;
    Node& node = *found->second;
    if (node.op->as<prim::Reshape>() == nullptr) return &node;
    const Tensor& inner = node.inputs[0];
    return inner.rank() > 0 && inner.shape().back() == value.shape().back() ? sole_source(inner) : nullptr;
  }

  bool scale(const Tensor& value, const Tensor& factor) {
    Node* node = sole_source(value);
    if (node == nullptr || node->inputs.size() != 2 || !node->inputs[1].concrete()) return false;
    const auto* matmul = node->op->as<prim::MatMul>();
    // Folding copies the matrix. From 512 × 512 on, the scaling that it saves is a thousandth of the product's work.
    const bool is_small = node->inputs[1].spec().bytes() <= size_t{1} << 20;
    const bool is_product =
        node->op->as<prim::Conv>() != nullptr || (matmul != nullptr && !matmul->transpose_b && is_small);
    const bool is_bias = node->op->as<prim::Add>() != nullptr && is_by_channel(*node);
    if (!is_product && !(is_bias && scale(node->inputs[0], factor))) return false;
    node->inputs[1] = node->inputs[1] * factor;
    return true;
  }

  bool shift(const Tensor& value, const Tensor& offset) {
    Node* node = sole_source(value);
    if (node == nullptr || node->op->as<prim::Add>() == nullptr || !is_by_channel(*node)) return false;
    node->inputs[1] = node->inputs[1] + offset;
    return true;
  }

  std::unordered_map<const TensorState*, Node*> producers_;
  std::unordered_map<const TensorState*, int> uses_;
};

}  // namespace

Graph fold_weights(const Graph& graph, const Tensors& values) {
  const EagerScope apart;
  Graph folded;
  {
    Trace trace(Trace::Kind::compiler);
    Tensors inputs = values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) inputs[i] = trace.add_input(graph.inputs[i].spec());
    }
    folded = trace.finish(replay_folding(graph, inputs));
  }
  prune(folded);
  const AffineFolder folder(folded);
  return folded;
}

}  // namespace lamina::detail
