#include "functions/serving/last_step.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <unordered_set>

namespace lamina::detail {
namespace {

Tensor last_step_of(const Tensor& value, TimeAxis time) {
  Shape parted = value.shape(), shape = value.shape();
  parted[time.axis] = time.inner;
  parted.insert(parted.begin() + time.axis, {Dim(time.outer), unknown});
  shape[time.axis] = time.length(1);
  return ops::reshape(ops::slice(ops::reshape(value, parted), {.axis = time.axis + 1, .start = -1 - time.lead}), shape);
}

/// Whether each node treats its steps alone, and is read only by other such nodes and by the graph's outputs.
std::vector<bool> nodes_in_tail(const Graph& graph, const StreamRecorder& stream) {
  std::vector<bool> in_tail(graph.nodes.size());
  std::unordered_set<const TensorState*> needed_whole;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    in_tail[i] = !node.outputs.empty() && std::ranges::all_of(node.outputs, [&](const Tensor& output) {
      return stream.facts(output).is_stepwise && !needed_whole.contains(output.identity());
    });
    if (in_tail[i]) continue;
    for (const Tensor& input : node.inputs) needed_whole.insert(input.identity());
  }
  return in_tail;
}

}  // namespace

Graph with_last_step_only(const Graph& graph, const StreamRecorder& stream) {
  const std::vector<bool> in_tail = nodes_in_tail(graph, stream);
  Trace trace(Trace::Kind::compiler);
  Replay all, last;
  all.bind(graph.inputs, trace.add_inputs(specs_of(graph.inputs)));
  stream.bind_lengths(last.dims, 1);
  const auto cut = [&](const Tensors& values) {
    for (const Tensor& value : values) {
      const std::optional<TimeAxis> time = stream.facts(value).time;
      last.bind({value}, {time ? last_step_of(all.value(value), *time) : all.value(value)});
    }
  };
  cut(graph.inputs);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    // A node of the tail may work out a length that others name. If none does, it is pruned.
    all.run(node);
    const OriginScope origin(node.origin);
    in_tail[i] ? last.run(node) : cut(node.outputs);
  }
  Graph result = trace.finish(last.values(graph.outputs));
  prune(result);
  return result;
}

}  // namespace lamina::detail
