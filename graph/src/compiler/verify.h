#pragma once

#include "ir/graph.h"

namespace lamina::detail {

/// Whether the environment sets LAMINA_VERIFY_GRAPHS, as the tests do. `lower` then verifies the graph after each pass.
bool verifies_graphs();

/// Throws an Error that blames `pass` unless each value is made once and before its uses, each node's outputs are those
/// that its op infers, and the graph's results have the specs `results`.
void verify(const Graph& graph, const Specs& results, std::string_view pass);

}  // namespace lamina::detail
