#include "functions/bodies/body.h"

#include <set>
#include <unordered_set>

#include "ir/replay.h"
#include "ir/state_ops.h"

namespace lamina::detail {
namespace {

std::atomic<uint64_t> last_body_number = 0;

/// A length from around the body comes in as the shape of a tensor without values.
Tensors carriers_of(const std::vector<Dim>& symbols) {
  Tensors carriers;
  for (const Dim symbol : symbols) carriers.push_back(ops::zeros({0, symbol}, DType::boolean));
  return carriers;
}

/// The symbols from around the trace that its ops name, and that none of `inputs` brings in.
std::vector<Dim> free_symbols(const Graph& graph, const Tensors& inputs, const Trace& trace) {
  std::set<int64_t> known;
  for (const Tensor& input : inputs) {
    for (const Dim dim : input.shape()) known.insert(dim.code());
  }
  std::vector<Dim> found;
  for (const Node& node : graph.nodes) {
    for (const Dim symbol : symbols_named_by(*node.op)) {
      if (trace.is_older(symbol) && known.insert(symbol.code()).second) found.push_back(symbol);
    }
  }
  return found;
}

std::vector<std::string> stateful_ops_of(const Graph& graph) {
  std::vector<std::string> texts;
  for (const Node& node : graph.nodes) {
    if (node.op->effect() != Effect::stateful) continue;
    std::string text(node.op->name());
    if (const AssignVariables* assign = as_assign(*node.op)) {
      std::vector<std::string> names;
      for (const Variable& variable : assign->variables) names.push_back("'" + variable.name() + "'");
      text = format_text(assign->source == text ? "{} to {}" : "{} that assigns to {}", assign->source, names);
    }
    texts.push_back(node.origin == nullptr ? text : format_text("{} in {}", text, *node.origin));
  }
  return texts;
}

bool is_settled(const Specs& specs, const Specs& inputs) {
  const auto is_of_inputs = [&](Dim dim) {
    return dim.known() || std::any_of(inputs.begin(), inputs.end(), [&](const Spec& input) {
             return std::find(input.shape.begin(), input.shape.end(), dim) != input.shape.end();
           });
  };
  return std::all_of(specs.begin(), specs.end(),
                     [&](const Spec& spec) { return std::all_of(spec.shape.begin(), spec.shape.end(), is_of_inputs); });
}

}  // namespace

Body::Body(const std::string& stem, Kind kind, Program program)
    : stem(stem), name(format_text("{}_{}", stem, ++last_body_number)), kind(kind), program(std::move(program)) {
  for (const Node& node : graph().nodes) effect = std::max(effect, node.op->effect());
}

Specs Body::infer(const Specs& inputs) const {
  const Tensors& own = graph().inputs;
  require(inputs.size() == own.size(), "'{}' takes {} tensors, got {}.", name, own.size(), inputs.size());
  DimBindings dims;
  for (size_t i = 0; i < own.size(); ++i) {
    require(inputs[i].dtype == own[i].dtype() && compatible(inputs[i].shape, own[i].shape()),
            "'{}' takes {} as tensor {}, got {}.", name, own[i].spec(), i, inputs[i]);
    dims.bind(own[i].shape(), inputs[i].shape);
  }
  Specs outputs = specs_of(graph().outputs);
  if (is_settled(outputs, specs_of(own))) {
    for (Spec& output : outputs) {
      for (Dim& dim : output.shape) dim = dims.resolve(dim);
    }
    return outputs;
  }

  // Some op inside works a length out.
  const EagerScope apart;
  Trace scratch(Trace::Kind::compiler);
  outputs = specs_of(replay(graph(), scratch.add_inputs(inputs)));
  for (Spec& output : outputs) {
    for (Dim& dim : output.shape) dim = dim.known() || scratch.is_older(dim) ? dim : unknown;
  }
  return outputs;
}

Traced trace_body(const Specs& inputs, const FlatBody& callable) {
  Traced traced;
  std::vector<Dim> symbols;
  {
    Trace trace;
    traced.graph = trace.finish(callable(trace.add_inputs(inputs)));
    prune(traced.graph);
    traced.captures = free_values(
        traced.graph, [&](const Tensor& value) { return is_floating(value.dtype()) && trace.is_older(value); });
    symbols = free_symbols(traced.graph, joined(traced.graph.inputs, traced.captures), trace);
    traced.guards = trace.guards();
    traced.new_variable = trace.new_variable();
  }
  require(symbols.empty() || Trace::active() != nullptr,
          "an unknown length comes from outside this trace. Take it from the shape of an argument.");
  traced.captures = joined(traced.captures, carriers_of(symbols));
  OriginMover cut(current_origin(), nullptr);
  for (Node& node : traced.graph.nodes) node.origin = cut(node.origin);
  return traced;
}

std::vector<std::shared_ptr<Body>> make_bodies(const std::vector<std::string>& stems, Body::Kind kind,
                                               std::vector<Traced> traces) {
  Tensors captures;
  std::unordered_set<const TensorState*> seen;
  for (const Traced& traced : traces) {
    for (const Tensor& capture : traced.captures) {
      if (seen.insert(capture.identity()).second) captures.push_back(capture);
    }
  }
  std::vector<const Graph*> graphs;
  for (Traced& traced : traces) {
    traced.graph.inputs = joined(traced.graph.inputs, captures);
    graphs.push_back(&traced.graph);
  }
  std::vector<Program> programs = functionalize(graphs);
  std::vector<std::shared_ptr<Body>> bodies;
  for (size_t i = 0; i < traces.size(); ++i) {
    Body& body = *bodies.emplace_back(std::make_shared<Body>(stems[i], kind, std::move(programs[i])));
    body.captures = captures;
    body.stateful_ops = stateful_ops_of(traces[i].graph);
  }
  return bodies;
}

std::shared_ptr<Body> make_body(const std::string& stem, Body::Kind kind, Traced traced) {
  std::vector<Traced> traces;
  traces.push_back(std::move(traced));
  return make_bodies({stem}, kind, std::move(traces))[0];
}

Body::Kind part_kind() { return Trace::active() != nullptr ? Body::Kind::part : Body::Kind::transient; }

Tensors inputs_for(const Body& body, const Tensors& arguments) {
  Tensors inputs = joined(arguments, body.captures);
  for (const Variable& variable : body.program.variables) inputs.push_back(variable.read());
  return inputs;
}

Tensors store_writes(const Body& body, const Tensors& outputs, std::string_view op) {
  const Program& program = body.program;
  Variables written = picked(program.variables, {program.written.begin(), program.written.end()});
  if (!written.empty())
    record_op(std::make_shared<AssignVariables>(std::move(written), op), part(outputs, program.result_count()));
  return part(outputs, 0, program.result_count());
}

}  // namespace lamina::detail
