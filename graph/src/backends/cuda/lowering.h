#pragma once

#include <lamina/graph/detail/graph.h>

namespace lamina::cuda {

/// As `detail::lower`: decomposes, hands products to NVIDIA's libraries, and fuses the small ops that remain.
detail::Graph lowered(const detail::Graph& graph, const Specs& inputs);

}  // namespace lamina::cuda
