#include "functions/control/cond.h"

#include "autodiff/backprop.h"
#include "compiler/lower.h"
#include "functions/bodies/body_derivatives.h"
#include "functions/bodies/checks.h"
#include "ops/checks.h"

namespace lamina::detail {
namespace {

/// The derivatives of the branch that was taken, with zeros like `values` where only the other gives one.
Tensors of_branch_taken(const std::array<Derivative, 2>& derivatives, const Tensors& inputs, const Tensors& outputs,
                        const Tensors& incoming, const Tensors& values) {
  Mask either = derivatives[0].given;
  for (const int64_t position : positions_of(derivatives[1].given)) either[position] = true;
  const Positions given = positions_of(either);
  const auto branch = [&](size_t index) {
    return [&, index](const Tensors&) {
      return or_zeros(picked(derivatives[index](part(inputs, 1), outputs, incoming), given), picked(values, given));
    };
  };
  return placed(Tensors(values.size()), given, flat_cond(inputs[0], branch(0), branch(1)));
}

}  // namespace

Specs Cond::infer(const Specs& inputs) const {
  check_predicate(inputs.at(0), name());
  Specs outputs = bodies.at(0)->infer(part(inputs, 1));
  const Specs others = bodies.at(1)->infer(part(inputs, 1));
  check_alike(outputs, others, "the results of its branches");
  for (size_t i = 0; i < outputs.size(); ++i) {
    Shape& shape = outputs[i].shape;
    std::transform(shape.begin(), shape.end(), others[i].shape.begin(), shape.begin(), prim::merged);
  }
  return outputs;
}

std::optional<Tensors> Cond::vjp(const Backward& backward) const {
  const auto of = [&](const BodyPtr& body) {
    return backward_of(body, which_defined(backward.gradients), part(backward.needs, 1), true);
  };
  return joined(Tensors(1), of_branch_taken({of(bodies[0]), of(bodies[1])}, backward.inputs, backward.outputs,
                                            backward.gradients, part(backward.inputs, 1)));
}

std::optional<Tensors> Cond::jvp(const Forward& forward) const {
  const Tensors tangents = part(forward.tangents, 1);
  const auto of = [&](const BodyPtr& body) { return tangents_of(body, which_defined(tangents), true); };
  return of_branch_taken({of(bodies[0]), of(bodies[1])}, forward.inputs, forward.outputs, tangents, forward.outputs);
}

Kernel Cond::plan(const KernelRequest& request) const {
  const Specs inputs = part(request.inputs, 1);
  const auto plan_of = [&](const BodyPtr& body) {
    return make_plan(lower(body->graph(), inputs, request.backend), {}, request.backend);
  };
  const auto plans = std::make_shared<const std::array<Plan, 2>>(std::array{plan_of(bodies[0]), plan_of(bodies[1])});
  return {.run =
              [plans, input_count = inputs.size()](const KernelArgs& args) {
                const Plan& taken = (*plans)[BackendMemory((*plans)[0].accelerator).is_true(args.inputs[0]) ? 0 : 1];
                taken.run({args.inputs + 1, input_count}, {args.outputs, taken.results.size()}, args.scratch);
              },
          .scratch_bytes = std::max((*plans)[0].arena_bytes, (*plans)[1].arena_bytes)};
}

Tensors flat_cond(const Tensor& predicate, const FlatBody& if_true, const FlatBody& if_false) {
  check_predicate(predicate.spec(), "cond");
  refuse_symbolic_graph_values({predicate}, "cond");
  if (predicate.concrete() || Trace::active() == nullptr) return predicate.item<bool>() ? if_true({}) : if_false({});

  std::vector<Traced> traces{trace_body({}, if_true), trace_body({}, if_false)};
  check_alike(specs_of(traces[0].graph.outputs), specs_of(traces[1].graph.outputs), "the results of cond's branches");
  const auto branches = make_bodies({"if_true", "if_false"}, Body::Kind::part, std::move(traces));
  const auto op = std::make_shared<Cond>(Bodies{branches[0], branches[1]}, CondSettings{});
  return store_writes(*branches[0], record_op(op, joined(Tensors{predicate}, inputs_for(*branches[0], {}))), "cond");
}

}  // namespace lamina::detail
