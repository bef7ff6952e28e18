#include "ir/dependence.h"

#include "ir/state_ops.h"

namespace lamina::detail {

Sources& Sources::operator|=(const Sources& other) {
  return *this = {inputs || other.inputs, random || other.random, replica || other.replica};
}

Sources sources_of(const Variable& variable) {
  return {.random = variable.role() == Role::rng, .replica = variable.role() == Role::carried_state};
}

Dependence::Dependence(const Tensors& inputs) {
  for (const Tensor& input : inputs) give(input, {.inputs = true});
}

Sources Dependence::of(Dim length) const {
  if (length.known()) return {};
  const auto found = open_lengths_.find(length.code());
  return found != open_lengths_.end() ? found->second : Sources{.replica = true};
}

Sources Dependence::of(const Tensor& value) const {
  const auto found = values_.find(value.identity());
  Sources sources = found != values_.end() ? found->second : Sources();
  for (const Dim length : value.shape()) sources |= of(length);
  return sources;
}

void Dependence::give(const Tensor& value, Sources sources) {
  if (!sources.any()) return;
  values_[value.identity()] = sources;
  // An open length has the sources of the first value that has it.
  for (const Dim length : value.shape()) {
    if (!length.known()) open_lengths_.try_emplace(length.code(), sources);
  }
}

Sources Dependence::visit(const Node& node) {
  Sources sources;
  for (const Tensor& input : node.inputs) sources |= of(input);
  // A length can come from the inputs where no value does, as in `zeros_like(x)`.
  for (const Dim length : symbols_named_by(*node.op)) sources |= of(length);

  if (const AssignVariables* assign = as_assign(*node.op)) {
    for (size_t i = 0; i < node.inputs.size(); ++i) last_writes_[assign->variables[i].identity()] = of(node.inputs[i]);
  } else if (const ReadVariable* read = as_read(*node.op)) {
    sources |= sources_of(read->variable);
    if (const auto write = last_writes_.find(read->variable.identity()); write != last_writes_.end())
      sources |= write->second;
  } else if (node.op->effect() != Effect::pure) {
    sources.replica = true;
  }
  for (const Tensor& output : node.outputs) give(output, sources);
  return sources;
}

std::vector<Sources> sources_of_nodes(const Graph& graph, const Tensors& inputs) {
  Dependence dependence(inputs);
  std::vector<Sources> all;
  all.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) all.push_back(dependence.visit(node));
  return all;
}

}  // namespace lamina::detail
