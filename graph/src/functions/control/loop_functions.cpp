// while_loop and scan, from their callables to a Loop op, or to plain C++ in eager code.

#include "base/cancellation.h"
#include "functions/bodies/checks.h"
#include "functions/control/loop.h"
#include "ops/arrange.h"

namespace lamina::detail {
namespace {

Tensors eager_while(const FlatBody& round, Tensors carries) {
  while (carries[0].item<bool>()) {
    CancelWatch::check();
    Tensors next = round(carries);
    check_carries(specs_of(carries), specs_of(next), false);
    carries = std::move(next);
  }
  return carries;
}

Tensors eager_scan(const FlatBody& round, Tensors carries, const Tensors& sequences, size_t length, bool reverse) {
  // One split, whose gradient is one concatenation; slices would each have a gradient as large as the whole.
  std::vector<Tensors> slices;
  for (const Tensor& sequence : sequences) slices.push_back(record(prim::Split{0, Shape(length, 1)}, {sequence}));
  std::vector<Tensors> outputs;
  for (size_t count = 0; count < length; ++count) {
    const size_t index = reverse ? length - 1 - count : count;
    Tensors inputs = carries;
    for (const Tensors& each : slices) inputs.push_back(ops::squeeze(each[index], 0));
    const Tensors results = round(inputs);
    check_carries(specs_of(carries), specs_of(results), true);
    carries = part(results, 0, carries.size());
    outputs.resize(results.size() - carries.size(), Tensors(length));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i][index] = results[carries.size() + i];
  }
  for (const Tensors& each : outputs) carries.push_back(ops::stack(each));
  return carries;
}

/// The order of a list of `size` items that puts those at `moved` right after the first `count`.
Positions moving_up(size_t size, size_t count, const Positions& moved) {
  Mask is_moved(size), is_first(size), is_other(size);
  for (const int64_t position : moved) is_moved[position] = true;
  for (size_t i = 0; i < size; ++i) (i < count ? is_first : is_other)[i] = !is_moved[i];
  return joined(positions_of(is_first), moved, positions_of(is_other));
}

Tensors traced_loop(const FlatBody& round, const Tensors& carries, const Tensors& sequences, bool reverse) {
  Specs specs = specs_of(carries);
  for (const Tensor& sequence : sequences)
    specs.push_back({{sequence.shape().begin() + 1, sequence.shape().end()}, sequence.dtype()});
  const BodyPtr traced = make_body("round", part_kind(), trace_body(specs, round));

  // The variables that a round writes become carries.
  const Program& program = traced->program;
  Positions reads, writes;
  for (const size_t position : program.written) {
    reads.push_back(static_cast<int64_t>(program.argument_count() + position));
    writes.push_back(static_cast<int64_t>(program.result_count() + writes.size()));
  }
  Graph graph = program.graph;
  const Positions input_order = moving_up(graph.inputs.size(), carries.size(), reads);
  const Positions output_order = moving_up(graph.outputs.size(), carries.size(), writes);
  graph.inputs = picked(graph.inputs, input_order);
  graph.outputs = picked(graph.outputs, output_order);
  const auto body = std::make_shared<Body>(traced->stem, traced->kind, Program{std::move(graph), {}, {}});
  body->stateful_ops = traced->stateful_ops;

  const auto op = std::make_shared<Loop>(Bodies{body}, LoopSettings{static_cast<int>(carries.size() + reads.size()),
                                                                    static_cast<int>(sequences.size()), reverse});
  const Tensors outputs = record_op(op, picked(inputs_for(*traced, joined(carries, sequences)), input_order));
  return store_writes(*traced, placed(outputs, output_order, outputs), op->name());
}

}  // namespace

Tensors flat_loop(const FlatBody& round, const Tensors& carries, const Tensors& sequences, bool reverse) {
  const Dim length = common_length(specs_of(sequences));
  // Only a trace can tell the outputs' shapes of a scan without rounds.
  if (Trace::active() != nullptr || length == 0) return traced_loop(round, carries, sequences, reverse);
  return sequences.empty() ? eager_while(round, carries)
                           : eager_scan(round, carries, sequences, int64_t{length}, reverse);
}

Tensors flat_while(const FlatBody& condition, const FlatBody& body, const Tensors& state) {
  refuse_symbolic_graph_values(state, "while_loop");
  const auto with_predicate = [&](const Tensors& now) {
    const Tensor predicate = condition(now).at(0);
    check_predicate(predicate.spec(), "while_loop");
    return joined(Tensors{ops::reshape(predicate, {})}, now);
  };
  const auto round = [&](const Tensors& now) { return with_predicate(body(part(now, 1))); };
  return part(flat_loop(round, with_predicate(state), {}, false), 1);
}

Tensors flat_scan(const FlatBody& body, const Tensors& state, const Tensors& xs, bool reverse) {
  require(!xs.empty(), "scan needs a tensor to take slices of.");
  refuse_symbolic_graph_values(joined(state, xs), "scan");
  return flat_loop(body, state, xs, reverse);
}

}  // namespace lamina::detail
