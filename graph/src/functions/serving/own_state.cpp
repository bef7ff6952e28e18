#include "functions/serving/own_state.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "ir/dependence.h"
#include "ir/state_ops.h"

namespace lamina::detail {
namespace {

std::unordered_set<const VariableState*> read_for_outputs(Graph graph) {
  prune(graph, graph.nodes.size());
  std::unordered_set<const VariableState*> variables;
  for (const Node& node : graph.nodes) {
    if (const ReadVariable* read = as_read(*node.op)) variables.insert(read->variable.identity());
  }
  return variables;
}

void probe_lengths(DimBindings& dims, const OpPtr& op, const Tensors& inputs, const Tensors& outputs) {
  Specs specs = specs_of(inputs);
  for (Spec& spec : specs) {
    for (Dim& length : spec.shape) length = dims.resolve(length);
  }
  try {
    specs = dims.resolve(op)->infer(specs);
  } catch (const InputError&) {
    return;  // The layer does not take so many steps, which leaves its lengths open.
  }
  for (size_t i = 0; i < outputs.size(); ++i) dims.bind(outputs[i].shape(), specs[i].shape);
}

}  // namespace

OwnState::OwnState(const Graph& whole) {
  const std::unordered_set<const VariableState*> remembered = read_for_outputs(whole);
  const std::vector<Sources> sources = sources_of_nodes(whole, whole.inputs);
  for (size_t i = 0; i < whole.nodes.size(); ++i) {
    const AssignVariables* assign = as_assign(*whole.nodes[i].op);
    if (assign == nullptr) continue;
    const OriginScope origin(whole.nodes[i].origin);
    for (const Variable& variable : assign->variables) {
      written_.insert(variable.identity());
      const bool is_carried = variable.role() == Role::carried_state || sources[i].inputs;
      if (is_carried && variable.role() != Role::rng && remembered.contains(variable.identity()))
        keepers_[innermost_layer()] |= assign->source != "assign";
    }
  }
}

bool OwnState::is_current() const {
  for (const Origin* origin = current_origin().get(); origin != nullptr; origin = origin->outer.get()) {
    const auto keeper = keepers_.find(origin);
    if (keeper != keepers_.end() && (keeper->second || origin == innermost_layer())) return true;
  }
  return false;
}

bool OwnState::surrounds() const {
  for (const Origin* origin = current_origin().get(); origin != nullptr; origin = origin->outer.get()) {
    if (keepers_.contains(origin)) return true;
  }
  return false;
}

Tensors OwnState::as_it_is(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  Tensors outputs = record_op(op, inputs);
  for (size_t i = 0; i < probes_.size(); ++i) {
    stream.bind_lengths(probes_[i], static_cast<int64_t>(i) + 1);
    probe_lengths(probes_[i], op, inputs, outputs);
  }
  for (const Tensor& output : outputs) {
    const Shape& shape = output.shape();
    const auto is_open = [](Dim length) { return !length.known(); };
    const auto open = std::ranges::find_if(shape, is_open);
    std::optional<TimeAxis> time;
    if (std::ranges::count_if(shape, is_open) == 1)
      time = probes_[0].resolve(*open) == 1 && probes_[1].resolve(*open) == 2 ? TimeAxis() : stream.time_in(*open);
    if (time) {
      stream.set_time(output, time->at(static_cast<int>(open - shape.begin())));
    } else {
      stream.edit_facts(output).is_own = true;
    }
  }
  return outputs;
}

Tensor OwnState::handed_over(StreamRecorder& stream, const Tensor& value) {
  if (!stream.facts(value).is_own) return value;
  Shape shape = value.shape();
  const Dim steps = stream.settings.run_steps;
  // A layer that was made for one number of steps may have given its output that length.
  if (steps.known() && steps == stream.settings.own_steps && shape.rank() > 2 && compatible(shape[1], steps)) {
    shape[1] = stream.length_of({});
    return stream.set_time(ops::reshape(value, shape), {.axis = 1});
  }
  stream.edit_facts(value) = {.is_summary = true};
  return value;
}

}  // namespace lamina::detail
