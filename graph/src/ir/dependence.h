#pragma once

// The update tracker's dependence pass. It gives each value and each write its sources. The classes of updates, the
// traffic between ranks and the state of federated clients all follow from those. docs/reference/updates.md has the
// rules.

#include <lamina/graph/variable.h>

#include <memory_resource>
#include <unordered_map>

#include "graph.h"

namespace lamina::detail {

/// What a value follows from. Without any source, it follows from constants and from variables that all replicas share.
struct Sources {
  /// The values that the pass was given as inputs, or their open lengths.
  bool inputs = false;
  /// A random generator's state.
  bool random = false;
  /// What only this replica has: its carried state, the result of an outside effect, or another open length.
  bool replica = false;

  bool any() const { return inputs || random || replica; }
  Sources& operator|=(const Sources& other);
  bool operator==(const Sources&) const = default;
};

/// The sources that a variable has of itself, whatever was written to it.
Sources sources_of(const Variable& variable);

/// Visits the nodes of a graph in program order. The graph must keep its values alive.
class Dependence {
 public:
  explicit Dependence(const Tensors& inputs);

  /// Gives the node's outputs their sources, and returns those of the node itself.
  Sources visit(const Node& node);
  Sources of(const Tensor& value) const;
  /// Takes all sources from a value that has been made equal on all replicas.
  void clear(const Tensor& value) { values_.erase(value.identity()); }

 private:
  Sources of(Dim length) const;
  void give(const Tensor& value, Sources sources);

  // A large model has an entry for each value. Freeing those one by one would scatter the heap.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const TensorState*, Sources> values_{&memory_};
  std::unordered_map<int64_t, Sources> open_lengths_;
  std::unordered_map<const VariableState*, Sources> last_writes_;
};

/// The sources of each of the graph's nodes, where `inputs` are some of the graph's.
std::vector<Sources> sources_of_nodes(const Graph& graph, const Tensors& inputs);

}  // namespace lamina::detail
