#pragma once

// Which rows each node has to compute: those that something reads, and that are not known to be zero.

#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/live_rows/row_masks.h"

namespace lamina::cpu {

/// The rows that a node computes. It gets the true values of its inputs there, and its other rows count as zeros.
struct LiveRows {
  /// For attention, these are the queries.
  RowSet rows = {};
  RowSet keys = {};
  /// Empty for attention, and for a node that computes all rows.
  std::optional<RowForm> form = {};

  bool is_packed() const { return rows.is_some() || keys.is_some(); }
  /// The rows that the node takes of an input, or gives of an output. The result is all rows for one that is not
  /// packed.
  RowSet of_input(const detail::Node& node, size_t input) const;
  RowSet of_output(size_t output) const;
};

/// The result has an entry for each node.
std::vector<LiveRows> find_live_rows(const detail::Graph& graph, const Producers& producers, RowMasks& masks);

}  // namespace lamina::cpu
