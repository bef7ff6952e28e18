#pragma once

#include <lamina/graph/op.h>

#include <memory>
#include <string>
#include <vector>

namespace lamina::detail {

using lamina::to_text;

/// The layer or function call that made a node, and those around it.
struct Origin {
  enum class Kind : uint8_t { layer, function };
  Kind kind;
  std::string name;
  std::shared_ptr<const Origin> outer;
  /// A layer's mode, which the layers that it calls inherit.
  bool training = false;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// "layer 'bn', in layer 'block', in function 'step'"
std::string to_text(const Origin& origin);

struct Node {
  OpPtr op;
  /// Graph inputs, outputs of earlier nodes, or concrete tensors: constants.
  Tensors inputs;
  Tensors outputs;
  OriginPtr origin;
};

/// Nodes in program order. Values are told apart by `Tensor::identity`.
struct Graph {
  Tensors inputs;
  std::vector<Node> nodes;
  Tensors outputs;
};

/// Names the op and where it came from, in front of the error's cause.
void add_node_context(Error& error, const Op& op, const OriginPtr& origin);

/// The symbolic lengths among the op's attributes.
std::vector<Dim> symbols_named_by(const Op& op);

/// Drops the nodes that neither an output nor a stateful node needs, for a value or for a length. Nodes before
/// `first_effect` do not count as stateful.
void prune(Graph& graph, size_t first_effect = 0);

/// The values that the graph uses but neither takes nor makes, each once. Of concrete ones, only those that `also`
/// picks.
Tensors free_values(const Graph& graph, const std::function<bool(const Tensor&)>& also = nullptr);

/// The graph as text, with a line for each node.
std::string listing(const Graph& graph);

}  // namespace lamina::detail
