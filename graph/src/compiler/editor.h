#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace lamina::detail {

class GraphEditor;

/// Looks at one node and, if a pattern ends there, records a replacement and passes it to `GraphEditor::replace`.
/// Rules run after differentiation, on known shapes, with variables turned into values. So fused ops need no vjp.
struct RewriteRule {
  const char* name;
  void (*apply)(GraphEditor& editor, const Node& node) = nullptr;
  /// In place of `apply`, for a rule that analyses the whole graph. It gives nothing if it changes nothing.
  std::optional<Graph> (*rewrite)(const Graph& graph) = nullptr;
};

/// A graph in which values can be replaced. Nodes that lose their last reader vanish as soon as the rule returns, so
/// counts of uses are right for the next node; references to nodes stay valid.
class GraphEditor {
 public:
  explicit GraphEditor(Graph graph);

  /// The node that makes the value; null for a graph input or a constant.
  const Node* producer(const Tensor& value) const;
  /// The producer, if it is a `Definition`.
  template <class Definition>
  const Node* producer(const Tensor& value) const {
    const Node* node = producer(value);
    return node != nullptr && node->op->as<Definition>() != nullptr ? node : nullptr;
  }
  /// The nodes that read the value. A node is listed once for each of its inputs that is `value`.
  std::vector<const Node*> readers(const Tensor& value) const;
  /// Counts the value's readers, and its places among the graph's outputs.
  size_t use_count(const Tensor& value) const;

  /// Makes all that used `old_value` use `new_value`, which has the same spec and must not depend on any of them.
  /// It may be any value of the graph, also one that is read before the rule's node: the nodes are sorted again.
  void replace(Tensor old_value, Tensor new_value);

  /// Shows every node to the rule, in order, but not those that the rule records. Gives whether it replaced any value.
  bool apply(const RewriteRule& rule);
  /// A copy of the graph as it is now.
  Graph graph();
  Graph finish() &&;

 private:
  struct Entry {
    Node node;
    bool alive = true;
    /// The position of the original node whose place in the order this one takes.
    size_t place = 0;
  };
  struct Uses {
    Entry* producer = nullptr;
    std::vector<Entry*> readers;
    std::vector<size_t> output_positions;
  };

  void add(Node node, size_t place);
  void adopt_recorded_nodes();
  /// Gives whether it removed the node.
  bool remove_if_unused(Entry* entry);
  std::vector<Entry*> sorted();

  Tensors inputs_, outputs_;
  std::deque<Entry> entries_;
  std::unordered_map<const TensorState*, Uses> uses_;
  size_t current_place_ = 0, replacements_ = 0;
  std::vector<Entry*> maybe_unused_;
};

}  // namespace lamina::detail
