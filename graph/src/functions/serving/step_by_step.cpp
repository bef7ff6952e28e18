#include "functions/serving/step_by_step.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "ops/arrange.h"
#include "ops/places.h"

namespace lamina::detail {
namespace {

Tensors stepwise(StreamRecorder& stream, Tensors outputs, TimeAxis time) {
  for (const Tensor& output : outputs) stream.edit_facts(stream.set_time(output, time)).is_stepwise = true;
  return outputs;
}

Tensors with_rows_of_tables(StreamRecorder& stream, const Op& op, Tensors inputs) {
  const auto* join = op.as<prim::Concatenate>();
  const auto steps = std::ranges::find_if(inputs, [&](const Tensor& x) { return stream.facts(x).time.has_value(); });
  const TimeAxis time = stream.facts(*steps).time.value_or(TimeAxis());
  if (!time.is_plain() || !(join != nullptr ? join->axis != time.axis : broadcasts_elementwise(op))) return inputs;
  const int back = steps->rank() - time.axis;
  for (Tensor& input : inputs) {
    if (stream.facts(input).time || input.rank() < back || input.shape().end()[-back] == 1) continue;
    if (const Tensor rows = stream.rows_of_table(input, input.rank() - back); rows.defined()) input = rows;
  }
  return inputs;
}

/// Limits the stream to the steps whose positions a gather finds in its table.
void note_table_of_positions(StreamRecorder& stream, const Tensor& table, const Tensor& indices) {
  const std::optional<TimeAxis> time = stream.facts(indices).time;
  if (!time || !time->is_plain() || !table.shape()[0].known()) return;
  const int64_t rows = table.shape()[0];
  const Tensor places = stream.at_first_steps(indices, rows + 1);
  if (!places.defined() || places.shape().elements() == 0) return;
  const Tensor first_outside = [&] {
    const EagerScope now;
    const Tensor is_outside = ops::logical_or(places < 0, places >= static_cast<double>(rows));
    const Tensor steps = prim::lying_along(ops::arange(places.shape()[time->axis]), time->axis, places.rank());
    return ops::min(ops::where(is_outside, steps, INT32_MAX));
  }();
  if (const auto steps = first_outside.item<int64_t>(); steps < INT32_MAX) stream.limit_to_table(steps);
}

/// A single step could lie on any axis of length 1 in its place. It stays on its own if the rank does, and else goes
/// behind the batch's.
std::optional<TimeAxis> place_of_one_step(const Shape& from, TimeAxis time, const Shape& to) {
  const int64_t before = Shape(from.begin(), from.begin() + time.axis).elements();
  for (const int axis : {to.rank() == from.rank() ? time.axis : 1, 1, time.axis, 0}) {
    if (time.is_plain() && axis < to.rank() && to[axis] == 1 &&
        Shape(to.begin(), to.begin() + axis).elements() == before)
      return time.at(axis);
  }
  return {};
}

/// A reshape or a broadcast that names the model's own number of steps, for any number.
std::optional<Tensors> for_any_steps(StreamRecorder& stream, const Op& op, const Tensor& x) {
  const Dim own_steps = stream.settings.own_steps;
  const TimeAxis given = stream.facts(x).time.value_or(TimeAxis());
  if (!own_steps.known() || (own_steps == 1 && stream.settings.run_steps != 1)) return {};
  Spec own = x.spec();
  own.shape[given.axis] = given.length(own_steps);
  Spec output = op.infer({own})[0];
  if (!output.shape.known()) return {};
  const bool reshapes = op.as<prim::Reshape>() != nullptr;
  std::optional<TimeAxis> time;
  if (reshapes && own_steps == 1) time = place_of_one_step(own.shape, given, output.shape);
  if (!time) time = time_axis_after(op, {x.spec()}, {given}, output);
  if (!time || output.shape[time->axis] != time->length(own_steps)) return {};
  output.shape[time->axis] = reshapes ? stream.length_of(*time) : x.shape()[given.axis];
  return stepwise(stream,
                  reshapes ? record(prim::Reshape{output.shape}, {x}) : record(prim::BroadcastTo{output.shape}, {x}),
                  *time);
}

}  // namespace

std::optional<Tensors> step_by_step(StreamRecorder& stream, const OpPtr& op, const Tensors& given, bool takes_tables) {
  const Tensors inputs = takes_tables ? with_rows_of_tables(stream, *op, given) : given;
  const Specs specs = specs_of(inputs), results = op->infer(specs);
  if (results.empty()) return {};
  const Shape& shape = results[0].shape;
  const std::optional<TimeAxis> time = time_axis_after(*op, specs, stream.times_of(inputs), results[0]);
  if (!time || shape[time->axis].known())
    return is_op_among<prim::Reshape, prim::BroadcastTo>(*op) ? for_any_steps(stream, *op, inputs[0]) : std::nullopt;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis != time->axis && stream.time_in(shape[axis])) return {};
  }
  if (op->as<prim::Gather>() != nullptr && takes_tables) note_table_of_positions(stream, inputs[0], inputs[1]);
  return stepwise(stream, record_op(op, inputs), *time);
}

std::optional<Tensors> spread_over_steps(StreamRecorder& stream, const OpPtr& op, Tensor value, TimeAxis time,
                                         bool takes_tables) {
  const int axis = time.axis - (op->infer({value.spec()})[0].rank() - value.rank());
  if (axis >= 0 && value.shape()[axis] != 1) {
    if (!time.is_plain() || !takes_tables) return {};
    value = stream.rows_of_table(value, axis);
    if (!value.defined()) return {};
  }
  return stepwise(stream, record_op(op, {value}), time);
}

}  // namespace lamina::detail
