#pragma once

#include "ir/graph.h"

namespace lamina::detail {

/// Turns the `Combine` ops of a graph without variables into few transfers. Each starts as soon as its bucket is full,
/// and is waited for only when no other op can run. The result does not depend on the lengths that the graph leaves
/// open.
Graph with_overlapped_transfers(const Graph& graph);

}  // namespace lamina::detail
