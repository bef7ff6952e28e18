#include "functions/bodies/body_derivatives.h"

#include <unordered_set>

#include "autodiff/backprop.h"
#include "autodiff/gradient_registry.h"
#include "functions/bodies/call.h"
#include "ir/replay.h"

namespace lamina::detail {
namespace {

/// What the body keeps under `key`. If `make` makes it now, `publish` sees it.
template <class Make, class Publish>
auto derived(const Body& body, const std::string& key, const Make& make, const Publish& publish) {
  using Made = decltype(make());
  const uint64_t version = gradient_registry_version();
  std::unique_lock lock(body.mutex);
  if (std::exchange(body.gradient_version, version) != version) {
    body.derived.clear();
    body.derived_attributes.clear();
  }
  if (const auto found = body.derived.find(key); found != body.derived.end())
    return *static_cast<const Made*>(found->second.get());
  lock.unlock();

  const EagerScope apart;
  const auto made = std::make_shared<const Made>(make());
  lock.lock();
  if (body.gradient_version == version) {
    const auto [entry, is_new] = body.derived.try_emplace(key, made);
    if (!is_new) return *static_cast<const Made*>(entry->second.get());
  }
  lock.unlock();
  publish(*made);
  return *made;
}

template <class Make>
auto derived(const Body& body, const std::string& key, const Make& make) {
  return derived(body, key, make, [](const auto&) {});
}

void set_derived_attribute(const Body& body, const char* name, ConcreteFunction::Attribute value) {
  const std::lock_guard lock(body.mutex);
  body.derived_attributes.insert_or_assign(name, std::move(value));
}

OpPtr without_effects(const Node& node) {
  const BodyOp* op = as_body_op(*node.op);
  if (op == nullptr) {
    refuse(
        "a derivative through a branch, a loop or remat needs the result of {}{} again, but that op has an effect and "
        "cannot be repeated. Move it outside, or declare it pure.",
        node.op->name(), node.origin != nullptr ? " in " + to_text(*node.origin) : "");
  }
  Bodies bodies = op->bodies;
  for (size_t i = 0; i < op->running_body_count(); ++i)
    bodies[i] = repeatable(bodies[i], bodies[i]->graph().outputs.size());
  return op->with_bodies(std::move(bodies));
}

/// A body that computes what `pass` uses of the source's values, and then `pass`.
BodyPtr after_forward(const Body& source, const Graph& pass, bool from_outputs, const char* suffix) {
  const Graph& forward = source.graph();
  Replay saved;
  Tensors outputs;
  if (from_outputs) {
    Trace inputs(Trace::Kind::compiler);
    outputs = inputs.add_inputs(specs_of(forward.outputs));
    saved.bind(forward.outputs, outputs);
  }
  Traced traced;
  Graph& graph = traced.graph;
  graph = {joined(forward.inputs, outputs, pass.inputs), joined(forward.nodes, pass.nodes), saved.values(pass.outputs)};
  for (Node& node : graph.nodes) node.inputs = saved.values(node.inputs);
  prune(graph, forward.nodes.size());

  std::unordered_set<const Op*> effects;
  for (const Node& node : forward.nodes) {
    if (node.op->effect() != Effect::pure) effects.insert(node.op.get());
  }
  for (Node& node : graph.nodes) {
    if (effects.contains(node.op.get())) node.op = without_effects(node);
  }
  return make_body(source.stem + suffix, source.kind, std::move(traced));
}

/// A new input of `trace` for each of the `seeded` values.
Tensors seeds_for(Trace& trace, const Tensors& values, const Mask& seeded) {
  const Positions positions = positions_of(seeded);
  return placed(Tensors(values.size()), positions, trace.add_inputs(specs_of(picked(values, positions))));
}

/// Ends the trace with the derivatives that are defined, and notes in `described` which these are.
Graph finish_with(Trace& trace, const Tensors& derivatives, Derivative& described) {
  described.given = which_defined(derivatives);
  const Tensors defined = picked(derivatives, positions_of(described.given));
  described.layout = SparseLayout(defined);
  return trace.finish(described.layout.split(defined));
}

Graph backward_pass(const Graph& graph, const Mask& seeded, const Mask& needs, Derivative& described) {
  Trace trace(Trace::Kind::compiler);
  const Positions needed = positions_of(needs);
  const Tensors sources = placed(Tensors(graph.inputs.size()), needed, picked(graph.inputs, needed));
  const Tensors seeds = seeds_for(trace, graph.outputs, seeded);
  return finish_with(trace, backprop({graph.nodes.begin(), graph.nodes.end()}, graph.outputs, seeds, sources),
                     described);
}

/// The graph's inner values that its backward pass uses.
Tensors residuals_of(const Graph& graph) {
  Graph pass;
  try {
    Derivative unused;
    pass = backward_pass(graph, which_floating(graph.outputs), which_floating(graph.inputs), unused);
  } catch (const InputError&) {
    return {};  // An op has no gradient, which matters only if one is taken through it.
  }
  prune(pass);
  pass.inputs = joined(pass.inputs, graph.inputs, graph.outputs);
  return free_values(pass);
}

}  // namespace

Tensors Derivative::operator()(const Tensors& inputs, const Tensors& outputs, const Tensors& incoming) const {
  const Tensors arguments = joined(inputs, outputs, picked(incoming, positions_of(which_defined(incoming))));
  return placed(Tensors(given.size()), positions_of(given), layout.join(call_body(body, arguments)));
}

Derivative backward_of(const BodyPtr& body, const Mask& seeded, const Mask& needs, bool from_outputs) {
  const auto make = [&] {
    Derivative made;
    const Graph pass = backward_pass(body->graph(), seeded, needs, made);
    made.body = after_forward(*body, pass, from_outputs, "_backward");
    return made;
  };
  const auto publish = [&](const Derivative& made) {
    set_derived_attribute(*body, "backward_function", ConcreteFunction(made.body));
    set_derived_attribute(*body, "backward_function_name", made.body->name);
    // By name alone, or each would keep the other alive.
    set_derived_attribute(*made.body, "forward_function_name", body->name);
    announce(made.body);
  };
  return derived(*body, format_text("backward {}; {}; {}", positions_of(seeded), positions_of(needs), from_outputs),
                 make, publish);
}

Derivative tangents_of(const BodyPtr& body, const Mask& seeded, bool from_outputs) {
  return derived(*body, format_text("tangents {}; {}", positions_of(seeded), from_outputs), [&] {
    const Graph& graph = body->graph();
    Derivative made;
    Graph pass;
    {
      Trace trace(Trace::Kind::compiler);
      const Tensors seeds = seeds_for(trace, graph.inputs, seeded);
      pass = finish_with(
          trace, push_forward({graph.nodes.begin(), graph.nodes.end()}, graph.inputs, seeds, graph.outputs), made);
    }
    made.body = after_forward(*body, pass, from_outputs, "_tangents");
    return made;
  });
}

BodyPtr forward_of(const BodyPtr& body) {
  // A tape sees the ops of a body with effects one by one.
  if (body->effect != Effect::pure) return body;
  const auto make = [&]() -> BodyPtr {
    Graph graph = body->graph();
    graph.outputs = joined(graph.outputs, residuals_of(graph));
    return std::make_shared<Body>(body->stem + "_forward", body->kind, Program{std::move(graph), {}, {}});
  };
  return derived(*body, "forward", make, [&](const BodyPtr& made) {
    set_derived_attribute(*body, "forward_function", ConcreteFunction(made));
    announce(made);
  });
}

BodyPtr repeatable(const BodyPtr& body, size_t output_count) {
  if (body->effect == Effect::pure && output_count == body->graph().outputs.size()) return body;
  return derived(*body, format_text("repeatable {}", output_count), [&] {
    return after_forward(*body, {{}, {}, part(body->graph().outputs, 0, output_count)}, false, "_again");
  });
}

}  // namespace lamina::detail
