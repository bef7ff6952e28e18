#pragma once

// The masks that sets of rows are made of, and where in a graph each can be had.

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "backends/cpu/live_rows/row_set.h"
#include "ir/graph.h"
#include "ops/arrange.h"
#include "ops/attention.h"

namespace lamina::cpu {

/// Finds the nodes that make a graph's values.
class Producers {
 public:
  explicit Producers(const detail::Graph& graph);

  /// The result is null for a graph's input or a constant.
  const detail::Node* of(const Tensor& value) const;
  size_t position(const detail::Node& node) const { return &node - graph_.nodes.data(); }
  /// The value before any reshapes. It has the same rows.
  Tensor root(Tensor value) const;

 private:
  const detail::Graph& graph_;
  std::unordered_map<const detail::TensorState*, const detail::Node*> nodes_;
};

/// The op of an attention node, or of its gradient's; null for any other node.
const prim::DotProductAttention* attention_of(const detail::Node& node);

/// A flag for each row.
struct RowMask {
  int64_t rows = 0;
  /// The values that it is computed from.
  Tensors sources;
  /// Records the flags, in any shape. It gets the sources, and then the flags of `given` unless that is all rows.
  std::function<Tensor(const Tensors&)> record;
  RowSet given = {};
  /// At most this many flags are set.
  int64_t most = rows;
  /// Unless this is 0, the rows are this many sequences, and the flags of a sequence are equal.
  int64_t sequences = 0;
  /// Unless this is 0, the rows are this many sequences, and the flags that are set begin their sequence.
  int64_t prefixes = 0;

  /// Nodes from this position on can use it. It is 0 for a mask that is cheap to compute ahead of its place.
  size_t ready = 0;

  /// Whether the flags are known beforehand, as those of a slice are.
  bool is_constant() const { return sources.empty() && given.is_all(); }
};

class RowMasks {
 public:
  RowMasks(const detail::Graph& graph, const Producers& producers);

  const RowMask& operator[](RowSet::Literal literal) const { return masks_[literal / 2]; }
  /// Whether some product or attention has this many rows. Masks of other lengths save nothing.
  bool counts(int64_t rows) const { return row_counts_.contains(rows); }
  /// Whether the node makes a mask that may be used ahead of its place. It must then compute all rows.
  bool is_hoisted(const detail::Node& node) const { return is_hoisted_[producers_.position(node)]; }

  /// The rows in which a bool array, with one element a row, has this value.
  RowSet where(const Tensor& flags, bool value);
  /// The rows of an array of this shape that a slice takes.
  RowSet sliced(const Shape& shape, const prim::Range& range);
  /// The rows of the keys and values that reach the results of these queries, in attention or its gradient.
  RowSet attended(const detail::Node& attention, const RowSet& queries);

  /// A set that holds `set`, of masks that are worth their cost and that the node at `position` can use.
  RowSet usable(const RowSet& set, size_t position) const;
  /// A bound on the number of rows in the set.
  int64_t capacity(const RowSet& set) const;

 private:
  using Key = std::pair<std::string, std::vector<const void*>>;

  /// Masks with the same name and sources are one.
  RowSet::Literal add(const std::string& name, RowMask mask);
  void hoist(const Tensor& value);
  Tensor in_same_order(const Tensor& flags) const;
  RowSet::Term exactly(const Tensor& flags);
  bool sees_itself(const RowSet::Term& queries, const Tensors& masks, const Shape& scores);
  RowSet::Term with_blind_query(const prim::DotProductAttention& op, const Tensors& masks, const Shape& scores,
                                const RowSet::Term& queries);
  RowSet up_to_last(const RowSet& queries, int64_t batch);

  const Producers& producers_;
  std::set<int64_t> row_counts_;
  /// For each value that depends on the graph's inputs, the most floats in any array computed on the way to it.
  std::unordered_map<const detail::TensorState*, int64_t> widest_;
  std::vector<bool> is_hoisted_;
  std::vector<RowMask> masks_;
  std::map<Key, RowSet::Literal> literals_;
};

}  // namespace lamina::cpu
