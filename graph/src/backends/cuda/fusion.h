#pragma once

#include "ir/graph.h"

namespace lamina::cuda {

/// The graph with all its fusible ops gathered into as few kernels as pays.
detail::Graph fused(const detail::Graph& graph);

}  // namespace lamina::cuda
