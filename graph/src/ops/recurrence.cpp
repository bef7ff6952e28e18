#include "ops/recurrence.h"

#include <lamina/graph/control_flow.h>

#include "ops/arrange.h"
#include "ops/checks.h"
#include "ops/matmul.h"
#include "ops/undefined.h"

namespace lamina::prim {
namespace {

using detail::joined;
using detail::part;

Tensors gates_of(const Tensor& x, int64_t count) { return record(Split{1, Shape(count, x.shape()[1] / count)}, {x}); }

Tensor as_rows(const Tensor& x) { return ops::reshape(x, {without_last(x.shape()).elements(), x.shape().back()}); }

void require_like(const Specs& inputs, size_t index, const Spec& expected, std::string_view op) {
  require(
      index < inputs.size() && inputs[index].dtype == expected.dtype && compatible(inputs[index].shape, expected.shape),
      "{} needs {} as input {}, got {}.", op, expected, index, inputs);
}

/// The specs of a pass whose gates have the spec of input 0.
struct PassSpecs {
  Spec gates, steps, state, kernel, mask;

  PassSpecs(const Specs& inputs, int64_t gate_count, std::string_view op) : gates(inputs.at(0)) {
    const Shape& shape = gates.shape;
    require(
        is_floating(gates.dtype) && shape.rank() == 3 && shape[2].known() && shape[2] > 0 && shape[2] % gate_count == 0,
        "{} needs floats of shape (batch, time, {} * units), got {}.", op, gate_count, gates);
    const int64_t units = shape[2] / gate_count;
    steps = {{shape[0], shape[1], units}, gates.dtype};
    state = {{shape[0], units}, gates.dtype};
    kernel = {{units, shape[2]}, gates.dtype};
    mask = {{shape[0], shape[1]}, DType::boolean};
  }
};

}  // namespace

Tensor where_leading(const Tensor& mask, const Tensor& if_true, const Tensor& if_false) {
  Shape shape = mask.shape();
  shape.resize(if_true.rank(), 1);
  return ops::where(ops::reshape(mask, shape), if_true, if_false);
}

Tensors scan_over_time(const TimeStep& step, const Tensors& sequences, const Tensors& states, const Tensor& mask,
                       bool reverse) {
  Tensors time_first;
  for (const Tensor& sequence : mask.defined() ? joined(sequences, Tensors{mask}) : sequences)
    time_first.push_back(ops::moveaxis(sequence, 1, 0));
  const auto round = [&](const Tensors& now) {
    const Tensors before = part(now, 0, states.size());
    const Tensors results = step(part(now, states.size(), sequences.size()), before);
    require(results.size() > states.size(), "a step must give an output and {} states, got {} tensors.", states.size(),
            results.size());
    const size_t output_count = results.size() - states.size();
    Tensors after = part(results, output_count);
    for (size_t i = 0; mask.defined() && i < after.size(); ++i)
      after[i] = where_leading(now.back(), after[i], before[i]);
    return joined(after, part(results, 0, output_count));
  };
  const Tensors results = detail::flat_scan(round, states, time_first, reverse);
  Tensors outputs;
  for (const Tensor& stacked : part(results, states.size())) outputs.push_back(ops::moveaxis(stacked, 0, 1));
  return joined(outputs, part(results, 0, states.size()));
}

Spec ReverseTime::infer(const Specs& inputs) {
  require(inputs.size() == 1 && inputs[0].rank() >= 2, "{} needs shape (batch, time, …), got {}.", name, inputs);
  return inputs[0];
}

Tensors ReverseTime::vjp(const Backward& backward) { return record(ReverseTime{}, {backward.dy()}); }

Tensors ReverseTime::decompose(const Tensors& inputs) {
  const Tensor steps = ops::moveaxis(inputs[0], 1, 0);
  const Tensor backwards = ops::size(steps, 0, DType::int32) - 1 - ops::arange(steps.shape()[0]);
  return {ops::moveaxis(ops::gather(steps, backwards), 0, 1)};
}

Specs Recurrence::infer(const Specs& inputs) const {
  const PassSpecs specs(inputs, gate_count(), name);
  require_like(inputs, recurrent_kernel, specs.kernel, name);
  require_like(inputs, first_state, specs.state, name);
  require_like(inputs, second, is_lstm() ? specs.state : Spec{{specs.kernel.shape[1]}, specs.kernel.dtype}, name);
  if (inputs.size() > mask) require_like(inputs, mask, specs.mask, name);
  return joined(Specs{specs.steps, specs.steps, specs.gates, specs.steps}, Specs(is_lstm() ? 2 : 1, specs.state));
}

Tensors Recurrence::decompose(const Tensors& inputs) const {
  const bool is_masked = inputs.size() > mask;
  const auto step = [&](const Tensors& slices, const Tensors& before) -> Tensors {
    const Tensor &h = before[0], product = ops::matmul(h, inputs[recurrent_kernel]);
    const auto kept = [&](const Tensor& next) { return is_masked ? where_leading(slices[1], next, h) : next; };
    if (is_lstm()) {
      const Tensors z = gates_of(slices[0] + product, 4);
      const Tensors g = {ops::sigmoid(z[0]), ops::sigmoid(z[1]), ops::tanh(z[2]), ops::sigmoid(z[3])};
      const Tensor carry = g[1] * before[1] + g[0] * g[2], next = g[3] * ops::tanh(carry);
      return {kept(next), h, ops::concatenate(g, 1), before[1], next, carry};
    }
    const Tensors x = gates_of(slices[0], 3), r = gates_of(product + inputs[second], 3);
    const Tensor update = ops::sigmoid(x[0] + r[0]), reset = ops::sigmoid(x[1] + r[1]);
    const Tensor candidate = ops::tanh(x[2] + reset * r[2]), next = update * h + (1 - update) * candidate;
    return {kept(next), h, ops::concatenate({update, reset, candidate}, 1), r[2], next};
  };
  return scan_over_time(step, joined(Tensors{inputs[projected]}, part(inputs, mask)),
                        part(inputs, first_state, is_lstm() ? 2 : 1), is_masked ? inputs[mask] : Tensor(), reverse);
}

std::optional<Tensors> Recurrence::vjp(const Backward& backward) const {
  const Tensors &outputs = backward.outputs, &incoming = backward.gradients;
  // Only a second derivative reaches these, and takes the decomposition.
  if (detail::any(detail::which_defined(part(incoming, earlier_states, 3)))) return {};

  const Tensors last = detail::or_zeros(part(incoming, last_state), part(outputs, last_state));
  Tensors inputs = joined(Tensors{outputs[gates], outputs[inner], outputs[earlier_states], backward.x(recurrent_kernel),
                                  last[0], last.back()},
                          part(backward.inputs, mask));
  if (incoming[states].defined()) inputs.push_back(incoming[states]);
  const Tensors found =
      record(RecurrenceGrad{*this, backward.inputs.size() > mask, incoming[states].defined()}, inputs);

  const Tensor of_products = as_rows(found[is_lstm() ? RecurrenceGrad::projected : RecurrenceGrad::second]);
  return Tensors{found[RecurrenceGrad::projected],
                 record(MatMul{true, false}, {as_rows(outputs[earlier_states]), of_products}),
                 found[RecurrenceGrad::first_state],
                 is_lstm() ? found[RecurrenceGrad::second] : ops::sum(of_products, {.axis = 0})};
}

Specs RecurrenceGrad::infer(const Specs& inputs) const {
  require_count(inputs, step_gradients() + (has_step_gradients ? 1 : 0), name);
  const PassSpecs specs(inputs, forward.gate_count(), name);
  for (const size_t input : {inner, earlier_states}) require_like(inputs, input, specs.steps, name);
  require_like(inputs, recurrent_kernel, specs.kernel, name);
  for (const size_t input : {last_state, last_carry}) require_like(inputs, input, specs.state, name);
  if (is_masked) require_like(inputs, optional_inputs, specs.mask, name);
  if (has_step_gradients) require_like(inputs, step_gradients(), specs.steps, name);
  return {specs.gates, specs.state, forward.is_lstm() ? specs.state : specs.gates};
}

Tensors RecurrenceGrad::decompose(const Tensors& inputs) const {
  const auto step = [&](const Tensors& slices, const Tensors& after) -> Tensors {
    const Tensors g = gates_of(slices[gates], forward.gate_count());
    const Tensor dh = has_step_gradients ? after[0] + slices.back() : after[0];
    const auto if_active = [&](const Tensor& value, const Tensor& otherwise) {
      return is_masked ? where_leading(slices[3], value, otherwise) : value;
    };
    const auto side_by_side = [&](const Tensors& parts) {
      return if_active(ops::concatenate(parts, 1), ops::zeros({}, dh.dtype()));
    };
    const auto through_kernel = [&](const Tensor& of_products) -> Tensor {
      return record(MatMul{false, true}, {of_products, inputs[recurrent_kernel]});
    };
    const auto slope = [](const Tensor& sigmoid) { return sigmoid * (1 - sigmoid); };
    if (forward.is_lstm()) {
      const Tensor squashed = ops::tanh(g[1] * slices[inner] + g[0] * g[2]);
      const Tensor dc = after[1] + dh * g[3] * (1 - squashed * squashed);
      const Tensor dz = side_by_side({dc * g[2] * slope(g[0]), dc * slices[inner] * slope(g[1]),
                                      dc * g[0] * (1 - g[2] * g[2]), dh * squashed * slope(g[3])});
      return {dz, if_active(through_kernel(dz), dh), if_active(dc * g[1], after[1])};
    }
    const Tensor dcandidate = dh * (1 - g[0]) * (1 - g[2] * g[2]);
    const Tensor dupdate = dh * (slices[earlier_states] - g[2]) * slope(g[0]);
    const Tensor dreset = dcandidate * slices[inner] * slope(g[1]);
    const Tensor of_products = side_by_side({dupdate, dreset, dcandidate * g[1]});
    return {side_by_side({dupdate, dreset, dcandidate}), of_products,
            if_active(dh * g[0] + through_kernel(of_products), dh)};
  };
  const Tensors found = scan_over_time(step, joined(part(inputs, 0, 3), part(inputs, optional_inputs)),
                                       part(inputs, last_state, forward.is_lstm() ? 2 : 1), {}, !forward.reverse);
  return forward.is_lstm() ? found : Tensors{found[0], found[2], found[1]};
}

void add_recurrence_ops(Registry<OpPtr>& registry) { register_ops<ReverseTime, Recurrence, RecurrenceGrad>(registry); }

}  // namespace lamina::prim
