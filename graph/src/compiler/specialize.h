#pragma once

#include <functional>

#include "ir/graph.h"

namespace lamina::detail {

/// Whether an op stays whole, given its inputs and outputs.
using KeepsWhole = std::function<bool(const Op&, const Specs&, const Specs&)>;
/// A decomposition that is tried before the op's own.
using Decompose = std::optional<Tensors> (*)(const Op&, const Tensors&);

/// The graph for inputs of known shapes. Ops that do not stay whole are decomposed where they can be, small constants
/// are computed, common subexpressions are removed, and what nothing needs is dropped.
Graph specialize(const Graph& graph, const Specs& inputs, const KeepsWhole& keeps_whole, Decompose preferred = nullptr);

}  // namespace lamina::detail
