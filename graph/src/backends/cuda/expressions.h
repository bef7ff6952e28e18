#pragma once

// Which values of a graph are stored, and which are computed again wherever they are needed.

#include <unordered_map>

#include "ir/graph.h"

namespace lamina::cuda {

/// Whether generated code can give any one element of its output, or reduce to it.
bool is_fusible(const Op& op);
bool is_reduction(const Op& op);

/// A stored value that an expression reads.
struct Leaf {
  Tensor value;
  /// The leaf's element that the expression's element `i` reads, as `offset_text` writes it; empty if unknown.
  std::string access;

  bool is_aligned() const { return access == "i"; }
};
/// Adds a leaf to the list. If it is there already with another access, that becomes unknown.
void add_leaf(std::vector<Leaf>& leaves, const Leaf& leaf);

class Expressions {
 public:
  struct Expression {
    const detail::Node* node;
    /// The elements that it computes: its output's or, for a reduction, its input's.
    int64_t elements;
    std::vector<Leaf> leaves = {};
    /// Roughly how many instructions an element takes.
    int cost = 0;
    bool is_stored = false;
    /// Whether it is a reduction, or computed from one, result by result. The reduction's kernel can then store it.
    bool follows_reduction = false;
    /// Whether it has a ReLU's gradient in it. Its readers then tend to read the source of that mask anyway.
    bool is_masked = false;
  };

  /// The graph must outlive this object.
  explicit Expressions(const detail::Graph& graph);

  /// The value that this is a reshape of, or else itself.
  const Tensor& source_of(const Tensor& value) const;
  /// The expression that computes the value's source; null unless a fusible op makes that.
  const Expression* find(const Tensor& value) const;
  bool is_graph_output(const Tensor& value) const { return uses_of(value).is_output; }
  bool has_readers(const Tensor& value) const { return !uses_of(value).readers.empty(); }
  /// Whether the value is written into the kernel's source text.
  static bool is_literal(const Tensor& source) { return source.concrete() && source.shape().elements() == 1; }

 private:
  struct Uses {
    std::vector<const detail::Node*> readers;
    bool is_output = false;
  };

  const Uses& uses_of(const Tensor& value) const;
  void add(const detail::Node& node);
  void add_readers(const Tensor& value, std::vector<const detail::Node*>& readers) const;
  bool is_worth_storing(const Expression& expression) const;

  std::unordered_map<const detail::TensorState*, Tensor> sources_;
  std::unordered_map<const detail::TensorState*, Uses> uses_;
  std::unordered_map<const detail::TensorState*, Expression> expressions_;
};

}  // namespace lamina::cuda
