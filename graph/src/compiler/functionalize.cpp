#include "compiler/functionalize.h"

#include <map>

#include "ir/replay.h"
#include "ir/state_ops.h"
#include "ir/variable_state.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

/// A program with its variables, but no graph yet.
Program variables_of(const std::vector<const Graph*>& graphs) {
  std::map<uint64_t, std::pair<Variable, bool>> by_age;
  const auto note = [&](const Variable& variable, bool is_written) {
    by_age.try_emplace(variable.identity()->id, variable, false).first->second.second |= is_written;
  };
  for (const Graph* graph : graphs) {
    for (const Node& node : graph->nodes) {
      if (const ReadVariable* read = as_read(*node.op)) note(read->variable, false);
      if (const AssignVariables* assign = as_assign(*node.op)) {
        for (const Variable& variable : assign->variables) note(variable, true);
      }
    }
  }
  Program program;
  for (const auto& [id, use] : by_age) {
    if (use.second) program.written.push_back(program.variables.size());
    program.variables.push_back(use.first);
  }
  return program;
}

Graph without_variables(const Graph& graph, const Program& program) {
  struct History {
    Tensor first, assigned = {};
    Tensor now() const { return assigned.defined() ? Tensor(record(prim::Snapshot{}, {assigned, first})) : first; }
  };
  const EagerScope apart;
  Trace trace(Trace::Kind::compiler);
  Replay replay;
  replay.bind(graph.inputs, trace.add_inputs(specs_of(graph.inputs)));
  std::unordered_map<const VariableState*, History> histories;
  for (const Variable& variable : program.variables)
    histories[variable.identity()] = {trace.add_input(variable.spec())};

  for (const Node& node : graph.nodes) {
    const OriginScope origin(node.origin);
    if (const ReadVariable* read = as_read(*node.op)) {
      replay.bind(node.outputs, {histories.at(read->variable.identity()).now()});
    } else if (const AssignVariables* assign = as_assign(*node.op)) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Variable& variable = assign->variables[i];
        histories.at(variable.identity()).assigned = prim::ensure_shape(
            replay.value(node.inputs[i]), variable.shape(), format_text("the variable '{}'", variable.name()));
      }
    } else {
      replay.run(node);
    }
  }

  Tensors outputs = replay.values(graph.outputs);
  // Snapshots here too, since a loop's next round reads them.
  for (const size_t position : program.written)
    outputs.push_back(histories.at(program.variables[position].identity()).now());
  Graph result = trace.finish(std::move(outputs));
  prune(result);
  return result;
}

}  // namespace

std::vector<Program> functionalize(const std::vector<const Graph*>& graphs) {
  std::vector<Program> programs(graphs.size(), variables_of(graphs));
  for (size_t i = 0; i < graphs.size(); ++i) programs[i].graph = without_variables(*graphs[i], programs[i]);
  return programs;
}

Program functionalize(const Graph& graph) { return std::move(functionalize(std::vector{&graph})[0]); }

}  // namespace lamina::detail
