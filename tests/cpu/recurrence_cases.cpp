#include <lamina/graph/internal/ops.h>
#include <lamina/graph/ops.h>

#include <cmath>

#include "backends/cpu/rules/lean_recurrence.h"
#include "cases.h"

namespace lamina::cpu_test {
namespace {

void add_pass(Cases& cases, Dice& dice, const char* cell, int64_t batch, int64_t length, int64_t units) {
  const prim::Recurrence op{cell, dice.coin()};
  const Shape gates = {batch, length, units * op.gate_count()}, steps = {batch, length, units}, state = {batch, units};
  // At this size the kernel does not amplify rounding from step to step.
  const double limit = 1 / std::sqrt(static_cast<double>(gates[2]));
  const Tensor kernel = dice.floats({units, gates[2]}, -limit, limit);
  // Gaps anywhere, or padding after each row's own length.
  const Tensor mask = dice.coin() ? dice.integers({batch, length}, 0, 1, DType::boolean)
                                  : ops::arange(length) < dice.integers({batch, 1}, 0, length);
  const int64_t terms = (length + 1) * (4 + units / 4);

  Tensors inputs = {dice.floats(gates, -2, 2), kernel, dice.floats(state),
                    dice.floats(op.is_lstm() ? state : Shape{gates[2]})};
  if (dice.coin()) inputs.push_back(mask);
  cases.add(op, inputs, terms);
  cases.add(cpu::LeanRecurrence{op, dice.coin(), dice.coin()}, inputs, terms);
  inputs.resize(prim::Recurrence::mask);
  inputs.push_back(mask);
  cases.add(cpu::LeanRecurrence{op, dice.coin(), true}, inputs, terms);

  const prim::RecurrenceGrad grad{op, dice.coin(), dice.coin()};
  inputs = {dice.floats(gates, 0, 1), dice.floats(steps), dice.floats(steps), kernel,
            dice.floats(state),       dice.floats(state)};
  if (grad.is_masked) inputs.push_back(mask);
  if (grad.has_step_gradients) inputs.push_back(dice.floats(steps));
  cases.add(grad, inputs, terms);
  if (length > 0) cases.add(prim::ReverseTime{}, {dice.floats(steps)});
}

}  // namespace

void add_recurrence_cases(Cases& cases, Dice& dice) {
  for (const char* cell : {"lstm", "gru"}) {
    for (const int64_t units : {1, 3, 8, 16, 17, 37})
      add_pass(cases, dice, cell, dice.between(1, 8), dice.between(1, 5), units);
    add_pass(cases, dice, cell, 2, 0, 3);
    add_pass(cases, dice, cell, 1, 3, 43);
    add_pass(cases, dice, cell, 12, 3, 32);
    add_pass(cases, dice, cell, 29, 6, 70);
    // Large enough for Winograd's inner product, the second in two pieces of the depth.
    add_pass(cases, dice, cell, 30, 3, 64);
    add_pass(cases, dice, cell, 16, 3, 93);
    // More rows than one task takes.
    add_pass(cases, dice, cell, 101, 2, 5);
  }
}

}  // namespace lamina::cpu_test
