#pragma once

#include <lamina/graph/variable.h>

#include "ir/graph.h"

namespace lamina::detail {

/// A graph that neither reads nor writes variables. Its inputs are the arguments and then the first value of each of
/// `variables`; its outputs are the results and then the last value of each that is `written`.
struct Program {
  Graph graph;
  /// The variables that it uses, the oldest first.
  Variables variables;
  /// The positions in `variables` of those that it writes.
  std::vector<size_t> written;

  size_t argument_count() const { return graph.inputs.size() - variables.size(); }
  size_t result_count() const { return graph.outputs.size() - written.size(); }
};

/// Turns variables into values, in program order.
Program functionalize(const Graph& graph);
/// Functionalizes graphs of which one will run. Their programs all have the same `variables` and `written`.
std::vector<Program> functionalize(const std::vector<const Graph*>& graphs);

}  // namespace lamina::detail
