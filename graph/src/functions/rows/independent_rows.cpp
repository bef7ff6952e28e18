#include "functions/rows/independent_rows.h"

#include <algorithm>

#include "functions/rows/row_analysis.h"
#include "ir/replay.h"
#include "ir/trace.h"

namespace lamina::detail {
namespace {

bool counts_by_row(const Node& node) {
  return node.origin != nullptr && node.origin->kind == Origin::Kind::function && node.origin->name == counting_by_row;
}

}  // namespace

bool has_independent_rows(const Graph& graph, Specs inputs) {
  const RowDependence own_row = {RowDependence::Kind::own_row};
  const EagerScope apart;
  Trace scratch(Trace::Kind::compiler);
  Shape rows = {unknown};
  name_unknown_dims(rows);
  for (Spec& input : inputs) input.shape[0] = rows[0];
  RowAnalysis analysis([](const Variable& variable) { return variable.role() != Role::rng; });
  const auto is_apart = [&](const Tensor& value) {
    return analysis.of(value) == own_row || analysis.of(value).kind == RowDependence::Kind::constant;
  };
  Replay replay;
  try {
    replay.bind(graph.inputs, scratch.add_inputs(inputs));
    for (const Tensor& input : graph.inputs) analysis.set(replay.value(input), own_row);
    for (const Node& node : graph.nodes) {
      replay.run(node);
      const Node sized = {replay.dims.resolve(node.op), replay.values(node.inputs), replay.values(node.outputs), {}};
      analysis.visit(sized);
      if (!counts_by_row(node) || !std::ranges::all_of(sized.inputs, is_apart)) continue;
      for (const Tensor& output : sized.outputs) {
        if (!output.shape().known()) analysis.set(output, own_row);
      }
    }
  } catch (const InputError&) {
    return false;  // An op needs to know the number of rows.
  }
  return std::ranges::all_of(graph.outputs,
                             [&](const Tensor& output) { return analysis.of(replay.value(output)) == own_row; });
}

}  // namespace lamina::detail
