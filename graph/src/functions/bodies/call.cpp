#include "functions/bodies/call.h"

#include <utility>

#include "autodiff/backprop.h"
#include "functions/bodies/body_derivatives.h"
#include "functions/bodies/checks.h"
#include "ir/replay.h"
#include "ir/symbolic_graph.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

Tensors run_plan(const Body& body, const Tensors& arguments) {
  return body.plans.get(body.program, arguments)->run(arguments);
}

/// The thread keeps the list's memory, so that a steady call allocates nothing. A call inside this one makes its own.
Tensors run_plan_with_captures(const Body& body, const Tensors& arguments) {
  thread_local Tensors spare;
  Tensors all = std::exchange(spare, {});
  for (const Tensors* some : {&arguments, &body.captures}) all.insert(all.end(), some->begin(), some->end());
  Tensors results = run_plan(body, all);
  all.clear();
  spare = std::move(all);
  return results;
}

Tensors behind_barriers(const Tensors& values) {
  Tensors hidden;
  for (const Tensor& value : values) hidden.push_back(record(prim::Barrier{}, {value}));
  return hidden;
}

}  // namespace

std::optional<Tensors> Call::decompose(const Tensors& inputs) const { return replay(bodies[0]->graph(), inputs); }

std::optional<Tensors> Call::run_planned(const Tensors& inputs) const {
  if (bodies[0]->kind == Body::Kind::transient) return {};
  return run_plan(*bodies[0], inputs);
}

// A backward function computes again what it needs of the forward pass. Once both are inlined, the compiler merges
// those common subexpressions, unless barriers keep them apart.
std::optional<Tensors> Call::vjp(const Backward& backward) const {
  const Mask seeded = which_defined(backward.gradients);
  const Derivative derivative = backward_of(bodies[0], seeded, backward.needs, !options.recompute);
  if (!options.recompute) return derivative(backward.inputs, backward.outputs, backward.gradients);
  return derivative(behind_barriers(backward.inputs), {}, backward.gradients);
}

std::optional<Tensors> Call::jvp(const Forward& forward) const {
  return tangents_of(bodies[0], which_defined(forward.tangents), true)(forward.inputs, forward.outputs,
                                                                       forward.tangents);
}

Tensors call_on_values(const BodyPtr& body, const Tensors& inputs) {
  return record_op(std::make_shared<Call>(Bodies{body}, CallSettings{}), inputs);
}

Tensors call_body(const BodyPtr& body, const Tensors& arguments, const CallSettings& settings) {
  const auto call = std::make_shared<Call>(Bodies{body}, settings);
  return store_writes(*body, record_op(call, inputs_for(*body, arguments)), call->name());
}

Tensors call_function(const BodyPtr& body, const Tensors& arguments) {
  if (any_in_symbolic_graph(arguments)) {
    require(body->program.variables.empty(),
            "the function '{}' uses variables, so it can take a tensor that comes from an Input only inside a layer.",
            body->stem);
    return call_body(body, arguments);
  }
  const Frame& frame = Frame::current();
  if (frame.trace() != nullptr) return call_body(body, arguments);
  if (frame.is_recorded()) {
    // No compiler will see both passes, so the forward one hands over what the backward one needs.
    const Tensors outputs = call_on_values(forward_of(body), inputs_for(*body, arguments));
    return store_writes(*body, part(outputs, 0, body->graph().outputs.size()), "call");
  }
  return body->captures.empty() ? run_plan(*body, arguments) : run_plan_with_captures(*body, arguments);
}

Tensors flat_remat(const FlatBody& body, const Tensors& inputs) {
  refuse_symbolic_graph_values(inputs, "remat");
  const Frame& frame = Frame::current();
  if (frame.trace() == nullptr && !frame.is_recorded()) return body(inputs);
  return call_body(make_body("remat", part_kind(), trace_body(specs_of(inputs), body)), inputs, {.recompute = true});
}

}  // namespace lamina::detail
