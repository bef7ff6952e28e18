#pragma once

#include <lamina/graph/op.h>

#include <cmath>

namespace lamina::prim {

/// What is known of a built-in op that computes each element from those at the same place in its inputs.
struct ElementwiseFacts {
  /// Roughly how many instructions an element takes on a GPU.
  int cost = 1;
  /// All its results lie between these, or are NaN.
  double low = -HUGE_VAL, high = HUGE_VAL;
};

/// The facts of a built-in elementwise op; null for any other op, and for one that decomposes.
const ElementwiseFacts* elementwise_facts(const Op& op);

}  // namespace lamina::prim
