#include "compiler/functionalize.h"

#include <lamina/graph/detail/replay.h>
#include <lamina/graph/detail/state_ops.h>

#include <map>

#include "ops/state.h"
#include "variable_state.h"

namespace lamina::detail {

Program functionalize(const Graph& graph) {
  struct History {
    Variable variable;
    Tensor first = {}, assigned = {};
  };
  std::map<uint64_t, History> histories;
  const auto history_of = [&](const Variable& variable) -> History& {
    return histories.try_emplace(variable.identity()->id, History{variable}).first->second;
  };
  for (const Node& node : graph.nodes) {
    if (const ReadVariable* read = as_read(*node.op)) history_of(read->variable);
    if (const AssignVariables* assign = as_assign(*node.op)) {
      for (const Variable& variable : assign->variables) history_of(variable);
    }
  }

  Trace trace(Trace::Kind::compiler);
  Replay replay;
  replay.bind(graph.inputs, trace.add_inputs(specs_of(graph.inputs)));
  for (auto& [id, history] : histories) history.first = trace.add_input(history.variable.spec());

  for (const Node& node : graph.nodes) {
    const OriginScope origin(node.origin);
    if (const ReadVariable* read = as_read(*node.op)) {
      const History& history = history_of(read->variable);
      replay.bind(node.outputs, history.assigned.defined() ? record(prim::Snapshot{}, {history.assigned, history.first})
                                                           : TensorList(history.first));
    } else if (const AssignVariables* assign = as_assign(*node.op)) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        history_of(assign->variables[i]).assigned =
            prim::ensure_shape(replay.value(node.inputs[i]), assign->variables[i].shape(),
                               format_text("the variable '{}'", assign->variables[i].name()));
      }
    } else {
      replay.run(node);
    }
  }

  Program program;
  Tensors outputs = replay.values(graph.outputs);
  for (const auto& [id, history] : histories) {
    if (history.assigned.defined()) {
      program.written.push_back(program.variables.size());
      outputs.push_back(history.assigned);
    }
    program.variables.push_back(history.variable);
  }
  program.graph = trace.finish(std::move(outputs));
  return program;
}

}  // namespace lamina::detail
