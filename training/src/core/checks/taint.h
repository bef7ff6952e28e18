#pragma once

// Taint analysis: whether some elements of a graph's inputs have any part in its outputs.

#include <lamina/graph/internal/ir.h>

namespace lamina::detail {

struct TaintRules {
  /// Whether a bound, as by `clip`, stops a tainted element that has not met a weight yet.
  bool stops_at_bounds = false;
  /// Whether it is enough that a tainted element is mixed with a weight, whose gradient it then spoils.
  bool counts_gradients = false;
};

/// Runs a graph without calls or writes on `inputs`, and beside that on `marked`: the same with NaN for each tainted
/// element. Conditions come from the first run, so a mask stops a tainted element exactly where it stops the real one.
/// The runs end as soon as no tainted element is left.
bool taint_reaches_outputs(const Graph& graph, const Tensors& inputs, const Tensors& marked, const TaintRules& rules);

}  // namespace lamina::detail
