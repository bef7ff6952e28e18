#pragma once

#include <unordered_map>

#include "backends/cpu/live_rows/row_masks.h"

namespace lamina::cpu {

/// The support of each value: the rows outside which it is zero, or false. Zero times anything counts as zero.
class Supports {
 public:
  Supports(const detail::Graph& graph, const Producers& producers, RowMasks& masks);

  RowSet of(const Tensor& value) const;
  /// The rows of its result in which a `where` may take its second input, or else its third.
  RowSet selected(const detail::Node& where, bool condition) const;
  /// The steps that a recurrence, or its gradient, does not pass over.
  RowSet steps_of(const detail::Node& pass) const;
  /// The queries for which the gradient of attention has terms.
  RowSet queries_of(const detail::Node& gradient) const;

 private:
  void visit(const detail::Node& node);
  RowSet of_result(const detail::Node& node) const;
  RowSet of_operand(const detail::Node& node, size_t input) const;
  RowSet in_result(const detail::Node& node, size_t input, const RowSet& set) const;

  const Producers& producers_;
  RowMasks& masks_;
  std::unordered_map<const detail::TensorState*, RowSet> sets_;
};

}  // namespace lamina::cpu
