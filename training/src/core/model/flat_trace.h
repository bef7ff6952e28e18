#pragma once

#include <lamina/graph/internal/ir.h>

#include <functional>

namespace lamina::detail {

/// With each call replaced by the nodes of its body.
Graph without_calls(Graph graph);

/// The graph of `body`, for analysis: it is traced apart from any trace around it, and its calls are inlined.
Graph flat_trace(const Specs& inputs, const std::function<Tensors(const Tensors&)>& body);

}  // namespace lamina::detail
