#pragma once

// Cuts a graph in two: what never changes for a row, and the rest.

#include <lamina/graph/variable.h>

#include <functional>
#include <optional>

#include "../../ir/graph.h"

namespace lamina::detail {

struct FrozenSplit {
  /// From the graph's inputs to values that have the rows on their first axis, and no other open length. Each row of
  /// them follows from that row of the inputs, and from constant variables.
  Graph base;
  /// From those values to the graph's outputs. It has all writes.
  Graph head;
  /// The arithmetic for one row, as `operation_count` has it.
  double base_operations = 0, head_operations = 0;
};

/// The first axis of all the graph's inputs is one symbol: the rows. `sample` has the shapes of a batch, for the
/// lengths that are open besides. The result is empty if the rest needs a value whose rows differ in length.
std::optional<FrozenSplit> split_frozen(const Graph& graph, const Specs& sample,
                                        const std::function<bool(const Variable&)>& is_constant);

/// Grows with every write to the variable, by whatever way.
uint64_t write_count(const Variable& variable);

}  // namespace lamina::detail
