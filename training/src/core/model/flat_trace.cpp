#include "core/model/flat_trace.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

namespace lamina::detail {
namespace {

bool is_call_node(const Node& node) { return node.op->name() == "call"; }

Graph with_outer_calls_inlined(const Graph& graph) {
  Trace trace(Trace::Kind::compiler);
  Replay replay;
  replay.bind(graph.inputs, trace.add_inputs(specs_of(graph.inputs)));
  for (const Node& node : graph.nodes) {
    if (is_call_node(node)) {
      replay.bind(node.outputs, node.op->decompose(replay.values(node.inputs)).value_or(Tensors()));
    } else {
      replay.run(node);
    }
  }
  return trace.finish(replay.values(graph.outputs));
}

}  // namespace

Graph without_calls(Graph graph) {
  const EagerScope apart;
  while (std::ranges::any_of(graph.nodes, is_call_node)) graph = with_outer_calls_inlined(graph);
  return graph;
}

Graph flat_trace(const Specs& inputs, const std::function<Tensors(const Tensors&)>& body) {
  const EagerScope apart;
  Trace trace;
  return without_calls(trace.finish(body(trace.add_inputs(inputs))));
}

}  // namespace lamina::detail
