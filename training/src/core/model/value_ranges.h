#pragma once

// Interval analysis of a traced graph.

#include <lamina/graph/internal/ir.h>

#include <cmath>

namespace lamina::detail {

/// What holds for all elements of a value, whatever the inputs and the weights are.
struct ValueRange {
  double low = -HUGE_VAL, high = HUGE_VAL;
  /// Bounds that are wide may only be unknown. This says that the weights can really move the value out of 0 to 1.
  bool is_score = false;
  /// Set for the whole result of a softmax: the length of its axis.
  std::optional<Dim> softmax_units = {};

  /// With room for the rounding of constants, as in a mean of three.
  bool is_probability() const { return low >= -1e-6 && high <= 1 + 1e-6; }
};

/// One for each output of a graph without calls.
std::vector<ValueRange> output_ranges(const Graph& graph);

}  // namespace lamina::detail
