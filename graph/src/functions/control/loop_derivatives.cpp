// A loop's derivatives are loops. What a round needs of the forward pass, it computes again from that round's inputs.

#include <unordered_set>

#include "autodiff/backprop.h"
#include "functions/bodies/body_derivatives.h"
#include "functions/bodies/call.h"
#include "functions/control/loop.h"
#include "functions/control/while_gradient.h"

namespace lamina::detail {
namespace {

/// Sets those of the first `count` flags that `more` has. False if that changes nothing.
bool grow(Mask& mask, const Mask& more, size_t count) {
  bool has_grown = false;
  for (const int64_t position : positions_of(more, 0, count)) {
    has_grown |= !mask[position];
    mask[position] = true;
  }
  return has_grown;
}

/// Which of its first `count` inputs the graph uses.
Positions used_inputs(const Graph& graph, size_t count) {
  std::unordered_set<const TensorState*> used;
  for (const Tensor& value : free_values({{}, graph.nodes, graph.outputs})) used.insert(value.identity());
  Mask mask;
  for (const Tensor& input : graph.inputs) mask.push_back(used.contains(input.identity()));
  return positions_of(mask, 0, count);
}

/// One round of the backward pass. Its state is the gradients of the `carried` and the `summed` inputs.
class BackwardRound {
 public:
  BackwardRound(const Loop& loop, const Backward& backward) {
    const BodyPtr& body = loop.bodies[0];
    const size_t carries = loop.options.carries, invariants = carries + loop.options.sequences;
    // What one round gives, the next one takes: a carry needs a gradient if it does in any round.
    Mask needs = backward.needs, seeded = which_defined(backward.gradients);
    while (grow(needs, outputs_that_follow(body->graph(), needs), carries)) continue;
    for (size_t i = 0; i < carries; ++i) seeded[i] = seeded[i] && needs[i];
    do {
      derivative = backward_of(body, seeded, needs, false);
    } while (grow(seeded, derivative.given, carries));

    carried = positions_of(seeded, 0, carries);
    stacked = positions_of(seeded, carries);
    sliced = positions_of(derivative.given, carries, invariants);
    summed = positions_of(derivative.given, invariants);
    output_count_ = seeded.size();
  }

  size_t state_size() const { return carried.size() + summed.size(); }

  /// The state before a round, and then the gradients of its slices.
  Tensors operator()(const Tensors& state, const Tensors& inputs, const Tensors& output_gradients) const {
    const Tensors seeds = placed(placed(Tensors(output_count_), carried, state), stacked, output_gradients);
    const Tensors gradients = derivative(inputs, {}, seeds);
    Tensors next = or_zeros(picked(gradients, carried), state);
    for (const Tensor& gradient : picked(gradients, summed)) next.push_back(state[next.size()] + gradient);
    return joined(next, picked(gradients, sliced));
  }

  Derivative derivative;
  /// Places among the loop's inputs, but `stacked` among its outputs.
  Positions carried, summed, sliced, stacked;

 private:
  size_t output_count_ = 0;
};

Tensors while_gradients(const Loop& loop, const Backward& backward, const BackwardRound& round, const Tensors& seeds) {
  const Specs state = specs_of(picked(backward.inputs, joined(round.carried, round.summed)));
  const BodyPtr step = make_body("round_backward", part_kind(),
                                 trace_body(joined(state, specs_of(backward.inputs)), [&](const Tensors& now) {
                                   return round(now, part(now, state.size()), {});
                                 }));
  require(step->program.variables.empty(), "a gradient that uses variables cannot be taken through while_loop.");
  const auto op =
      std::make_shared<WhileGradient>(Bodies{repeatable(loop.bodies[0], loop.options.carries), step},
                                      WhileGradientSettings{loop.options.carries, round.carried, round.summed});
  return record_op(op, joined(backward.inputs, seeds));
}

Tensors scan_gradients(const Loop& loop, const Backward& backward, const BackwardRound& round, const Tensors& seeds) {
  const size_t carry_count = loop.options.carries, sequence_count = loop.options.sequences;
  const Tensors carries = part(backward.inputs, 0, carry_count),
                invariants = part(backward.inputs, carry_count + sequence_count);
  const Tensors sequences = part(backward.inputs, carry_count, sequence_count);

  // Each round's carries, as far as its backward pass needs them.
  const Positions saved = used_inputs(round.derivative.body->graph(), carry_count);
  Tensors history;
  if (!saved.empty()) {
    const BodyPtr advance = repeatable(loop.bodies[0], carry_count);
    const auto remember = [&](const Tensors& now) {
      return joined(call_on_values(advance, joined(now, invariants)), picked(now, saved));
    };
    history = part(flat_loop(remember, carries, sequences, loop.options.reverse), carry_count);
  }

  const auto step = [&](const Tensors& now) {
    const Tensors slices = part(now, round.state_size());
    const Tensors inputs =
        joined(placed(carries, saved, slices), part(slices, saved.size(), sequence_count), invariants);
    return round(now, inputs, part(slices, saved.size() + sequence_count));
  };
  const Tensors sums = or_zeros(Tensors(round.summed.size()), picked(backward.inputs, round.summed));
  return flat_loop(step, joined(seeds, sums), joined(history, sequences, picked(backward.gradients, round.stacked)),
                   !loop.options.reverse);
}

}  // namespace

std::optional<Tensors> Loop::vjp(const Backward& backward) const {
  const BackwardRound round(*this, backward);
  const Tensors seeds = or_zeros(picked(backward.gradients, round.carried), picked(backward.inputs, round.carried));
  const Tensors gradients = (options.sequences == 0 ? while_gradients : scan_gradients)(*this, backward, round, seeds);
  return placed(Tensors(backward.inputs.size()), joined(round.carried, round.summed, round.sliced), gradients);
}

std::optional<Tensors> Loop::jvp(const Forward& forward) const {
  const size_t carry_count = options.carries, first_invariant = carry_count + options.sequences;
  Mask seeded = which_defined(forward.tangents);
  Derivative derivative;
  do {
    derivative = tangents_of(bodies[0], seeded, false);
  } while (grow(seeded, derivative.given, carry_count));
  const Positions carried = positions_of(seeded, 0, carry_count), stacked = positions_of(derivative.given, carry_count);
  const Positions sliced = positions_of(seeded, carry_count, first_invariant);

  // The carries and their tangents go round together.
  const BodyPtr advance = repeatable(bodies[0], carry_count);
  const auto step = [&](const Tensors& now) {
    const Tensors carry_tangents = part(now, carry_count, carried.size()),
                  slices = part(now, carry_count + carried.size());
    const Tensors inputs =
        joined(part(now, 0, carry_count), part(slices, 0, options.sequences), part(forward.inputs, first_invariant));
    const Tensors tangents = derivative(
        inputs, {}, placed(placed(forward.tangents, carried, carry_tangents), sliced, part(slices, options.sequences)));
    return joined(call_on_values(advance, inputs), or_zeros(picked(tangents, carried), carry_tangents),
                  picked(tangents, stacked));
  };
  const Tensors first = or_zeros(picked(forward.tangents, carried), picked(forward.inputs, carried));
  const Tensors sequences =
      joined(part(forward.inputs, carry_count, options.sequences), picked(forward.tangents, sliced));
  const Tensors results =
      flat_loop(step, joined(part(forward.inputs, 0, carry_count), first), sequences, options.reverse);
  return placed(Tensors(derivative.given.size()), joined(carried, stacked), part(results, carry_count));
}

}  // namespace lamina::detail
