#pragma once

// A functional model is built outside any trace, from `Input` tensors. These tensors form a symbolic graph. Unlike a
// trace, it has no list of nodes: each tensor holds the node that made it, and the model finds its nodes by walking
// back from its outputs.

#include <lamina/graph/op.h>

namespace lamina::detail {

struct SymbolicGraphNode {
  OpPtr op;
  Tensors inputs;
  Specs outputs;
  /// Grows in the order in which nodes are made.
  uint64_t serial = 0;

  ~SymbolicGraphNode();
};

struct SymbolicGraphValue {
  /// The node that made the tensor; null if the tensor is no part of a symbolic graph.
  const SymbolicGraphNode* node;
  size_t output;
};
SymbolicGraphValue symbolic_graph_value(const Tensor& tensor);
bool any_in_symbolic_graph(const Tensors& tensors);

Tensors add_symbolic_graph_node(OpPtr op, Tensors inputs, Specs outputs);

}  // namespace lamina::detail
