#include "federated/executors/stored_graph.h"

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

/// Stands for the container of whichever executor loads the graph. No container has this name.
constexpr auto executors_container = "";

Config with_container(Config config, const std::string& before, const std::string& after) {
  std::vector<Config> variables = config.at("variables").items();
  for (Config& variable : variables) {
    Config* container = variable.find("shared_in");
    if (container != nullptr && container->as_text() == before) *container = after;
  }
  config.set("variables", Config::list(std::move(variables)));
  return config;
}

bool describes_state(const Config& config) {
  const std::vector<Config>& functions = config.at("functions").items();
  return !config.at("variables").items().empty() ||
         std::any_of(functions.begin(), functions.end(),
                     [](const Config& function) { return !function.at("stateful_ops").items().empty(); });
}

Type type_of_ports(const std::vector<ConcreteFunction::Port>& ports) {
  std::vector<Type> types =
      each_of(ports, [](const ConcreteFunction::Port& port) { return Type::tensor(port.spec.shape, port.spec.dtype); });
  return types.size() == 1 ? types[0] : Type::structure(std::move(types));
}

Computation stored(const ConcreteFunction& function, Type type) {
  return graph_computation(with_container(function.config(), current_container(), executors_container),
                           std::move(type));
}

/// Tracing looks at the spec alone.
Tensor stand_in(Spec spec) {
  std::replace(spec.shape.begin(), spec.shape.end(), unknown, Dim(1));
  return detail::allocate_tensor(std::move(spec));
}

}  // namespace

StoredGraph::StoredGraph(Config config) : config_(std::move(config)), has_state_(describes_state(config_)) {}

ConcreteFunction StoredGraph::load(const Type& type) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_device_.find(current_device()); found != by_device_.end()) return found->second;
  ConcreteFunction function =
      ConcreteFunction::from_config(with_container(config_, executors_container, current_container()));
  require(each_of(function.inputs(), &ConcreteFunction::Port::spec) == tensor_specs(type.parameter(), "a graph") &&
              function.outputs().size() == tensor_specs(type.result(), "a graph").size(),
          "a graph from {} to {} does not have the type {}.", type_of_ports(function.inputs()),
          type_of_ports(function.outputs()), type);
  if (!has_state_) by_device_.emplace(current_device(), function);
  return function;
}

Computation graph_computation(Config config, Type type) {
  tensor_specs(type.parameter(), "a graph");
  tensor_specs(type.result(), "a graph");
  return Computation({.kind = Computation::Kind::graph,
                      .type = std::move(type),
                      .graph = std::make_shared<const StoredGraph>(std::move(config))});
}

Computation Computation::graph(const ConcreteFunction& function) {
  return stored(function, Type::function(type_of_ports(function.inputs()), type_of_ports(function.outputs())));
}

Computation Computation::trace(const Type& parameter, const std::function<Value(const Value&)>& body) {
  const detail::EagerScope apart;
  const Specs signature = tensor_specs(parameter, "a graph");
  Type result;
  const auto flat_body = [&](const Tensors& inputs) {
    const Value outputs = body(value_of_tensors(parameter, inputs));
    require(outputs.node().is_data, "a graph gives tensors and structs of them, not {}.", outputs);
    result = type_of(outputs);
    return outputs.tensors();
  };
  const ConcreteFunction traced =
      function(flat_body, {.name = "computation", .input_signature = signature}).concrete(each_of(signature, stand_in));
  return stored(traced, Type::function(parameter, result));
}

}  // namespace lamina::federated
