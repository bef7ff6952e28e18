#pragma once

#include <lamina/graph/variable.h>

#include "ir/graph.h"

namespace lamina::detail {

/// The same graph, with each write that can differ between ranks combined by its variable's aggregation. The first
/// `batch_inputs` of its inputs differ. Refuses a graph in which the ranks might not come to the same transfers.
Graph mirrored(const Graph& graph, size_t batch_inputs, const Variable& share);

}  // namespace lamina::detail
