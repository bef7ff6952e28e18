#include "functions/rows/row_analysis.h"

#include <algorithm>

#include "functions/control/loop.h"
#include "ir/replay.h"
#include "ir/state_ops.h"
#include "ops/arrange.h"

namespace lamina::detail {
namespace {

using RowKind = RowDependence::Kind;

Ints open_axes(const Shape& shape) {
  Ints axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!shape[axis].known()) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

void RowAnalysis::set(const Tensor& value, RowDependence dependence) {
  // Any further open length holds the rows a second time.
  const Ints expected = dependence.kind == RowKind::own_row ? Ints{dependence.rows.axis} : Ints();
  if (open_axes(value.shape()) != expected) dependence = {RowKind::other};
  values_[value.identity()] = {value, dependence};
  if (dependence.kind == RowKind::own_row) lengths_[value.shape()[dependence.rows.axis].code()] = dependence.rows;
}

RowDependence RowAnalysis::of(const Tensor& value) const {
  const auto found = values_.find(value.identity());
  if (found != values_.end()) return found->second.second;
  return {value.concrete() ? RowKind::constant : RowKind::other};
}

void RowAnalysis::visit(const Node& node) {
  const Results results = results_of(node);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    set(node.outputs[i], results.empty() ? RowDependence{RowKind::other} : results[i]);
}

RowAnalysis::Results RowAnalysis::results_of(const Node& node) {
  const Op& op = *node.op;
  if (const ReadVariable* read = as_read(op)) return is_constant_(read->variable) ? Results(1) : Results();
  if (op.effect() != Effect::pure || node.outputs.empty()) return {};
  TimeAxes rows;
  for (const Tensor& input : node.inputs) {
    const RowDependence dependence = of(input);
    if (dependence.kind == RowKind::other) return {};
    rows.push_back(dependence.kind == RowKind::own_row ? std::optional(dependence.rows) : std::nullopt);
  }
  if (rows == TimeAxes(rows.size())) return without_rows(node);

  const TimeAxis first = rows[0].value_or(TimeAxis());
  if (const auto* size = op.as<prim::Size>())
    return std::ranges::count(size->axes, first.axis) == 0 ? Results(1) : Results();
  if (const auto* unslice = op.as<prim::Unslice>())
    return unslice->range.axis != first.axis ? Results{{RowKind::own_row, first}} : Results();
  if (const auto* loop = dynamic_cast<const Loop*>(&op)) return scanned(*loop, node);
  if (const std::optional<TimeAxis> after = time_axis_after(op, specs_of(node.inputs), rows, node.outputs[0].spec()))
    return Results(node.outputs.size(), {RowKind::own_row, *after});
  return decomposed(node);
}

RowAnalysis::Results RowAnalysis::without_rows(const Node& node) const {
  if (symbols_named_by(*node.op).empty()) return Results(node.outputs.size());
  // Only a broadcast gives each row the same, wherever that row is in its batch.
  const Shape& shape = node.outputs[0].shape();
  const Ints axes = open_axes(shape);
  if (node.op->as<prim::BroadcastTo>() == nullptr || axes.size() != 1) return {};
  const auto length = lengths_.find(shape[axes[0]].code());
  if (length == lengths_.end()) return {};
  return {{RowKind::own_row, length->second.at(static_cast<int>(axes[0]))}};
}

RowAnalysis::Results RowAnalysis::decomposed(const Node& node) {
  Graph graph;
  try {
    Trace parts(Trace::Kind::compiler);
    const std::optional<Tensors> outputs = node.op->decompose(node.inputs);
    if (!outputs) return {};
    graph = parts.finish(*outputs);
  } catch (const InputError&) {
    return {};  // The op needs to know the number of rows.
  }
  return visit_all(graph);
}

/// A scan along another axis keeps the rows apart if its body does, and leaves those of its carries where they are.
RowAnalysis::Results RowAnalysis::scanned(const Loop& loop, const Node& node) {
  const int carries = loop.options.carries, sequences = loop.options.sequences;
  if (sequences == 0) return {};
  Results before;
  for (const Tensor& input : node.inputs) before.push_back(of(input));
  for (int i = carries; i < carries + sequences; ++i) {
    if (before[i].kind == RowKind::own_row && --before[i].rows.axis < 0) return {};
  }
  Trace round(Trace::Kind::compiler);
  const Tensors arguments = round.add_inputs(loop.round_inputs(specs_of(node.inputs)));
  for (size_t i = 0; i < arguments.size(); ++i) set(arguments[i], before[i]);
  Results after = visit_all(round.finish(replay(loop.bodies[0]->graph(), arguments)));
  if (!std::equal(after.begin(), after.begin() + carries, before.begin())) return {};
  for (size_t i = carries; i < after.size(); ++i) {
    if (after[i].kind == RowKind::own_row) ++after[i].rows.axis;
  }
  return after;
}

RowAnalysis::Results RowAnalysis::visit_all(const Graph& graph) {
  for (const Node& node : graph.nodes) visit(node);
  Results results;
  for (const Tensor& output : graph.outputs) results.push_back(of(output));
  return results;
}

}  // namespace lamina::detail
