// An optimizer's step from a sparse gradient. Most of Keras's rules move every row, touched or not, so the dense step
// runs on one block of rows after another, and only that block's gradient exists at a time.

#include "functions/control/sparse_step.h"

#include <lamina/graph/device.h>
#include <lamina/graph/ops.h>

#include "compiler/accelerator.h"
#include "ops/arrange.h"
#include "ops/optimizer_steps.h"
#include "ops/sparse_gradients.h"

namespace lamina {
namespace detail {
namespace {

// With its weights and slots, a block stays in the second-level cache.
constexpr size_t most_block_bytes = 32 << 10;
// A GPU passes over a smaller table in about the time of the launches that would write single rows back.
constexpr size_t least_skipped_table_bytes = 8 << 20;

Spec with_rows(Spec spec, int64_t count) {
  require(spec.rank() > 0, "sparse_step needs tensors with rows.");
  spec.shape[0] = count;
  return spec;
}

int64_t last_block_rows(int64_t row_count, int64_t block_rows) { return (row_count - 1) % block_rows + 1; }

bool touches_little(const SparseRows& sparse, const Spec& table) {
  const Dim count = sparse.indices.shape()[0];
  return table.bytes() >= least_skipped_table_bytes &&
         (!count.known() || 2 * int64_t{count} <= int64_t{table.shape[0]});
}

/// Steps one row for each index. An index that repeats gives the same row each time, so no shape depends on the values.
Tensors step_touched_rows(const prim::RowStep& step, const Tensor& gradient, const Tensor& indices, Tensors state) {
  Tensors rows;
  for (const Tensor& table : state) rows.push_back(ops::gather(table, indices));
  rows = step(ops::gather(gradient, indices), rows);
  for (size_t i = 0; i < state.size(); ++i) state[i] = record(prim::SetRows{}, {state[i], indices, rows.at(i)});
  return state;
}

}  // namespace

Specs SparseStep::block_inputs(const Body& body, const Specs& inputs) {
  Specs specs = joined(Specs{gradient_of(body)}, part(inputs, first_state_input));
  for (size_t i = 1; i <= body.graph().outputs.size(); ++i) specs.at(i) = with_rows(specs.at(i), rows_of(body));
  return specs;
}

// A stored function may be damaged, so all that the kernel relies on is checked.
Specs SparseStep::infer(const Specs& inputs) const {
  const size_t state_count = bodies.at(0)->graph().outputs.size();
  require(state_count > 0 && inputs.size() >= first_state_input + state_count && inputs[first_state_input].rank() > 0,
          "{} needs rows, indices and state.", name());
  Specs state = part(inputs, first_state_input, state_count);
  const int64_t row_count = state[0].shape[0];
  for (const Spec& spec : state) require(spec == with_rows(spec, row_count), "{} needs state with equal rows.", name());
  for (const BodyPtr& body : bodies) {
    const Spec& block = gradient_of(*body);
    require(block.rank() > 0 && block.shape.known() && rows_of(*body) > 0 && is_floating(block.dtype),
            "{} cannot take blocks of {}.", name(), block);
    const Spec whole = with_rows(gradient_of(*bodies[0]), row_count);
    const Specs taken = block_inputs(*body, inputs);
    require(prim::ScatterAdd{whole.shape}.infer(part(inputs, 0, 2)) == with_rows(block, row_count) &&
                body->infer(taken) == part(taken, 1, state_count),
            "{} needs a step that keeps the types and shapes of its state, {}.", name(), state);
  }
  require(rows_of(*bodies.at(1)) == last_block_rows(row_count, rows_of(*bodies[0])),
          "the blocks of {} do not add up to {} rows.", name(), row_count);
  return state;
}

}  // namespace detail

Tensors prim::step_by_rows(const RowStep& step, const Tensor& gradient, const Tensors& state, bool skips_untouched) {
  using namespace detail;
  const std::optional<SparseRows> sparse = sparse_rows(gradient);
  if (!sparse || !gradient.shape().known() || gradient.shape().elements() == 0) return step(gradient, state);
  // An accelerator is better served by one pass than by many small ones. Its lowering keeps the gradient sparse in it.
  if (accelerator_of(current_device()) != nullptr) {
    return skips_untouched && touches_little(*sparse, gradient.spec())
               ? step_touched_rows(step, gradient, sparse->indices, state)
               : step(gradient, state);
  }

  const int64_t row_count = gradient.shape()[0];
  const auto fitting = static_cast<int64_t>(most_block_bytes * row_count / gradient.spec().bytes());
  const int64_t block_rows = skips_untouched ? 1 : std::clamp<int64_t>(fitting, 1, row_count);
  std::vector<Traced> traces;
  for (const int64_t rows : {block_rows, last_block_rows(row_count, block_rows)}) {
    Specs specs = specs_of(joined(Tensors{gradient}, state));
    for (Spec& spec : specs) spec = with_rows(spec, rows);
    traces.push_back(trace_body(specs, [&](const Tensors& block) { return step(block[0], part(block, 1)); }));
  }
  const auto bodies = make_bodies({"block", "last_block"}, part_kind(), std::move(traces));
  return record_op(std::make_shared<SparseStep>(Bodies{bodies[0], bodies[1]}, SparseStepSettings{skips_untouched}),
                   inputs_for(*bodies[0], joined(Tensors{sparse->rows, sparse->indices}, state)));
}

}  // namespace lamina
