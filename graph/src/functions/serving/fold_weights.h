#pragma once

#include "ir/graph.h"

namespace lamina::detail {

/// The graph with some of its inputs set to constants, and without those inputs; `values` is undefined for the others.
/// What follows from constants alone is computed, and scales and shifts by channel move into the weights of the product
/// before them. That is where a batch normalization goes.
Graph fold_weights(const Graph& graph, const Tensors& values);

}  // namespace lamina::detail
