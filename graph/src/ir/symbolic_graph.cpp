#include "ir/symbolic_graph.h"

#include <algorithm>

#include "ir/tensor_state.h"
#include "ir/trace.h"

namespace lamina::detail {

// Frees a long chain of nodes in a loop, where recursion would run out of stack.
SymbolicGraphNode::~SymbolicGraphNode() {
  thread_local Tensors* pending = nullptr;
  if (pending != nullptr) {
    std::move(inputs.begin(), inputs.end(), std::back_inserter(*pending));
    return;
  }
  pending = &inputs;
  while (!inputs.empty()) {
    const Tensor last = std::move(inputs.back());
    inputs.pop_back();
  }
  pending = nullptr;
}

SymbolicGraphValue symbolic_graph_value(const Tensor& tensor) {
  if (!tensor.defined()) return {nullptr, 0};
  return {tensor.identity()->symbolic_graph_node.get(), tensor.identity()->symbolic_graph_output};
}

bool any_in_symbolic_graph(const Tensors& tensors) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [](const Tensor& each) { return symbolic_graph_value(each).node; });
}

Tensors add_symbolic_graph_node(OpPtr op, Tensors inputs, Specs outputs) {
  static std::atomic<uint64_t> last_serial = 0;
  for (const Tensor& input : inputs) {
    require(input.concrete() || symbolic_graph_value(input).node != nullptr,
            "a tensor that comes from an Input cannot be mixed with one from a trace. Make a Model and call that.");
  }
  for (Spec& spec : outputs) name_unknown_dims(spec.shape);
  const auto node = std::make_shared<SymbolicGraphNode>();
  node->op = std::move(op);
  node->inputs = std::move(inputs);
  node->outputs = std::move(outputs);
  node->serial = ++last_serial;
  Tensors results;
  for (const Spec& spec : node->outputs) {
    results.emplace_back(std::make_shared<TensorState>(
        TensorState{.spec = spec, .symbolic_graph_node = node, .symbolic_graph_output = results.size()}));
  }
  return results;
}

}  // namespace lamina::detail
