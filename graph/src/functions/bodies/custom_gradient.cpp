#include "functions/bodies/custom_gradient.h"

#include <lamina/graph/gradient.h>

#include "autodiff/backprop.h"
#include "functions/bodies/body_derivatives.h"
#include "functions/bodies/call.h"
#include "functions/bodies/checks.h"

namespace lamina {
namespace detail {
namespace {

bool is_written(const Program& program, size_t position) {
  return std::find(program.written.begin(), program.written.end(), position) != program.written.end();
}

Tensors call_with_gradient(const TensorFunction& function, const GradientFunction& gradient, const Tensors& arguments) {
  const size_t count = arguments.size();
  const BodyPtr forward = make_body("function", part_kind(), trace_body(specs_of(arguments), function));
  const Specs results = specs_of(part(forward->graph().outputs, 0, forward->program.result_count()));

  CustomGradientSettings settings{static_cast<int>(count), static_cast<int>(results.size()), {}};
  const auto flat_gradient = [&](const Tensors& now) {
    const Tensors x = part(now, 0, count);
    const Tensors found =
        gradient({x, part(now, count, results.size()), part(now, count + results.size()), which_floating(x)});
    require(found.size() == count, "a custom gradient must give a tensor for each of {} inputs, got {}.", count,
            found.size());
    settings.given = positions_of(which_defined(found));
    return picked(found, settings.given);
  };
  const BodyPtr backward =
      make_body("gradient", part_kind(), trace_body(joined(specs_of(arguments), results, results), flat_gradient));

  Tensors inputs = joined(inputs_for(*forward, arguments), backward->captures);
  for (size_t i = 0; i < backward->program.variables.size(); ++i) {
    if (!is_written(backward->program, i)) inputs.push_back(backward->program.variables[i].read());
  }
  const auto op = std::make_shared<CustomGradient>(Bodies{forward, backward}, settings);
  return store_writes(*forward, record_op(op, std::move(inputs)), op->name());
}

}  // namespace

Specs CustomGradient::infer(const Specs& inputs) const {
  Specs outputs = bodies[0]->infer(part(inputs, 0, call_input_count()));
  const Program& gradient = bodies.at(1)->program;
  const size_t arguments = options.arguments, results = options.results, extra = inputs.size() - call_input_count();
  require(arguments <= call_input_count() && results <= outputs.size() &&
              arguments + 2 * results + extra + gradient.written.size() == gradient.graph.inputs.size(),
          "{} does not fit its bodies.", name());
  return outputs;
}

std::optional<Tensors> CustomGradient::decompose(const Tensors& inputs) const {
  return call_on_values(bodies[0], part(inputs, 0, call_input_count()));
}

Tensors CustomGradient::argument_gradients(const Backward& backward) const {
  const Program& program = bodies[1]->program;
  const Tensors results = part(backward.outputs, 0, options.results);
  Tensors values = joined(part(backward.inputs, 0, options.arguments), results,
                          or_zeros(part(backward.gradients, 0, options.results), results));
  size_t next = call_input_count();
  while (values.size() < program.argument_count()) values.push_back(backward.inputs[next++]);
  for (size_t i = 0; i < program.variables.size(); ++i)
    values.push_back(is_written(program, i) ? program.variables[i].read() : backward.inputs[next++]);
  return store_writes(*bodies[1], call_on_values(bodies[1], values), name());
}

std::optional<Tensors> CustomGradient::vjp(const Backward& backward) const {
  // Captures and variables keep their true gradients.
  Mask needs = part(backward.needs, 0, call_input_count());
  std::fill_n(needs.begin(), options.arguments, false);
  Tensors gradients = backward_of(bodies[0], which_defined(backward.gradients), needs, true)(
      part(backward.inputs, 0, call_input_count()), backward.outputs, backward.gradients);
  if (!any(part(backward.needs, 0, options.arguments))) return gradients;
  return placed(std::move(gradients), options.given, argument_gradients(backward));
}

}  // namespace detail

TensorFunction custom_gradient(TensorFunction function, GradientFunction gradient) {
  return [function = std::move(function), gradient = std::move(gradient)](const TensorList& inputs) -> TensorList {
    detail::refuse_symbolic_graph_values(inputs, "custom_gradient");
    const detail::Frame& frame = detail::Frame::current();
    if (frame.trace() == nullptr && !frame.is_recorded()) return function(inputs);
    return detail::call_with_gradient(function, gradient, inputs);
  };
}

}  // namespace lamina
