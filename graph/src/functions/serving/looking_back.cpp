#include "functions/serving/looking_back.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/conv.h"
#include "ops/recurrence.h"

namespace lamina::detail {
namespace {

/// Runs an op whose `count` inputs from `first_input` on are states, and come out again from `first_output` on.
Tensors going_on(StreamRecorder& stream, const OpPtr& op, Tensors inputs, TimeAxis time, size_t count,
                 size_t first_input, size_t first_output) {
  Variables states;
  for (size_t i = first_input; i < first_input + count; ++i) {
    const Tensor start = stream.constant(inputs[i]);
    const Variable& state = states.emplace_back(stream.new_state(inputs[i].spec(), start));
    if (start.defined()) {
      inputs[i] = state.read();
      continue;
    }
    const Variable has_begun = stream.new_state({{}, DType::boolean}, {});
    inputs[i] = ops::where(has_begun.read(), state.read(), inputs[i]);
    has_begun.assign(tensor(1, DType::boolean));
  }
  Tensors outputs = record_op(op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= first_output && i < first_output + count) {
      states[i - first_output].assign(outputs[i]);
      stream.edit_facts(outputs[i]).is_summary = true;
    } else {
      stream.set_time(outputs[i], time);
    }
  }
  return outputs;
}

std::optional<Tensors> scanned(StreamRecorder& stream, const OpPtr& op, const Loop& loop, const Tensors& inputs) {
  const TimeAxes times = stream.times_of(inputs);
  const size_t carries = loop.options.carries;
  if (loop.options.sequences == 0) return {};
  const std::optional<TimeAxis> time = times[carries];
  if (!time || time->axis != 0) return {};
  TimeAxes expected(inputs.size());
  std::fill_n(expected.begin() + loop.options.carries, loop.options.sequences, time);
  if (times != expected || ((time->outer != 1 || time->lead != 0) && carries > 0)) return {};
  if (loop.options.reverse && carries > 0) StreamRecorder::refuse_op(*op, "goes backwards in time");
  return going_on(stream, op, inputs, *time, carries, 0, 0);
}

std::optional<Tensors> recurred(StreamRecorder& stream, const OpPtr& op, const prim::Recurrence& pass,
                                const Tensors& inputs, TimeAxis time) {
  TimeAxes expected(inputs.size());
  expected[0] = time;
  if (inputs.size() > prim::Recurrence::mask) expected.back() = time;
  if (time.axis != 1 || time.lead != 0 || stream.times_of(inputs) != expected) return {};
  if (pass.reverse) StreamRecorder::refuse_op(*op, "goes backwards in time");
  return going_on(stream, op, inputs, time, pass.is_lstm() ? 2 : 1, prim::Recurrence::first_state,
                  prim::Recurrence::last_state);
}

/// The run's steps behind the last ones of the run before, which begin as `padding`.
Tensor behind_earlier_steps(const Variable& padding, const Tensor& steps, int axis) {
  Tensor joined = ops::concatenate({padding.read(), steps}, axis);
  padding.assign(ops::reshape(ops::slice(joined, {.axis = axis, .start = -padding.shape()[axis]}), padding.shape()));
  return joined;
}

/// A causal convolution reads the last steps of the run before in the place of its padding.
std::optional<Tensors> convolved(StreamRecorder& stream, prim::Conv conv, const Tensors& inputs, TimeAxis time) {
  prim::Window& window = conv.window;
  const size_t along = time.axis - 1;
  if (along >= window.sizes.size() || window.padding.empty() || window.strides[along] != 1 || time.lead != 0) return {};
  const int64_t reach = window.extent(along) - 1;
  if (window.padding[2 * along] != reach || window.padding[2 * along + 1] != 0) return {};
  window.padding[2 * along] = 0;
  Spec spec = inputs[0].spec();
  spec.shape[time.axis] = reach;
  const Tensor steps = behind_earlier_steps(stream.new_state(spec, {}), inputs[0], time.axis);
  return Tensors{stream.set_time(record(conv, {steps, inputs[1]}), time)};
}

/// Constants in front of the steps.
std::optional<Tensors> padded(StreamRecorder& stream, int axis, const Tensors& inputs) {
  const StreamFacts facts = stream.facts(inputs.back());
  if (inputs.size() != 2 || facts.time != TimeAxis{.axis = axis}) return {};
  const Tensor padding = stream.constant(inputs[0]);
  if (!padding.defined() || padding.shape()[axis] < std::max<int64_t>(facts.dropped, 1)) return {};
  Tensor joined = behind_earlier_steps(stream.new_state(padding.spec(), padding), inputs[1], axis);
  if (facts.dropped > 0) joined = ops::slice(joined, {.axis = axis, .stop = -facts.dropped});
  return Tensors{stream.set_time(joined, {.axis = axis, .lead = padding.shape()[axis] - facts.dropped})};
}

/// A window without padding of its own uses up some of the steps in front.
std::optional<Tensors> slid(StreamRecorder& stream, const OpPtr& op, const prim::Window& window, const Tensors& inputs,
                            TimeAxis time) {
  const size_t along = time.axis - 1;
  if (along >= window.sizes.size() || window.same || window.given_padding(along) != 0 || window.strides[along] != 1 ||
      window.extent(along) - 1 > time.lead || time.inner != 1)
    return {};
  time.lead -= window.extent(along) - 1;
  return Tensors{stream.set_time(record_op(op, inputs), time)};
}

std::optional<Tensors> shifted(StreamRecorder& stream, const prim::Range& range, const Tensor& x, TimeAxis time) {
  if (range.axis != time.axis || range.step != 1 || range.start < 0 || time.outer * time.inner != 1) return {};
  if (range.start == 0 && range.stop == 1 && time.lead == 0) {
    // The first step may still lend its shape to a padding.
    Shape shape = x.shape();
    shape[time.axis] = 1;
    const Tensor first = record(prim::Reshape{shape}, record(prim::Slice{range}, {x}));
    stream.edit_facts(first).dropped = INT64_MAX;
    return Tensors{first};
  }
  int64_t cut = range.stop >= INT32_MAX ? 0 : -range.stop;
  if (range.stop >= 0 && range.stop < INT32_MAX) {
    // Such an end suits the model's own number of steps alone.
    if (!stream.settings.own_steps.known()) return {};
    cut = std::max<int64_t>(time.length(stream.settings.own_steps) - range.stop, 0);
    stream.limit_to_table(stream.settings.own_steps);
  }
  if (time.lead == 0 && range.start == 0 && cut > 0) {
    const Tensor kept = stream.set_time(record(prim::Reshape{x.shape()}, {x}), time);
    stream.edit_facts(kept).dropped = cut;
    return Tensors{kept};
  }
  if (range.start + cut > time.lead) return {};
  time.lead -= range.start + cut;
  return Tensors{stream.set_time(
      ops::slice(x, {.axis = time.axis, .start = range.start, .stop = cut > 0 ? -cut : INT64_MAX}), time)};
}

Tensor running_sum(StreamRecorder& stream, const Tensor& x, TimeAxis time) {
  // Sums of ones are positions. As such they need no state, and those of all layers are common subexpressions.
  if (const Tensor term = stream.uniform(x); term.defined() && time.is_plain() && term.item<double>() == 1)
    return ops::broadcast_to(ops::cast(stream.positions() + 1, x.dtype()), x.shape());
  Spec spec = x.spec();
  spec.shape.back() = 1;
  const Variable total = stream.new_state(spec, {});
  const Tensor earlier = total.read();
  total.assign(earlier + ops::sum(x, {.axis = -1, .keepdims = true}));
  return earlier + Tensor(record(prim::CumulativeSum{}, {x}));
}

}  // namespace

std::optional<Tensors> looking_back(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  if (const auto* loop = dynamic_cast<const Loop*>(op.get())) return scanned(stream, op, *loop, inputs);
  if (const auto* join = op->as<prim::Concatenate>()) return padded(stream, join->axis, inputs);
  const TimeAxes times = stream.times_of(inputs);
  const std::optional<TimeAxis> time = times[0];
  if (!time || time->outer != 1) return {};
  if (const auto* pass = op->as<prim::Recurrence>()) return recurred(stream, op, *pass, inputs, *time);
  if (const prim::Window* window = window_in(*op); window != nullptr && (times.size() == 1 || !times[1])) {
    if (std::optional<Tensors> outputs = slid(stream, op, *window, inputs, *time)) return outputs;
    if (const auto* conv = op->as<prim::Conv>()) return convolved(stream, *conv, inputs, *time);
  }
  const auto* slice = op->as<prim::Slice>();
  if (slice == nullptr || slice->range.start != -1 || slice->range.stop < INT32_MAX) return {};
  const Tensor last = record_op(op, inputs);
  stream.edit_facts(last).is_summary = true;
  return Tensors{last};
}

std::optional<Tensors> summed_or_shifted(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  const std::optional<TimeAxis> time = stream.facts(inputs[0]).time;
  if (!time || time->outer != 1) return {};
  if (const auto* slice = op->as<prim::Slice>()) return shifted(stream, slice->range, inputs[0], *time);
  const auto* sum = op->as<prim::CumulativeSum>();
  if (sum == nullptr || time->lead != 0) return {};
  if (sum->reverse) StreamRecorder::refuse_op(*op, "goes backwards in time");
  return Tensors{stream.set_time(running_sum(stream, inputs[0], *time), *time)};
}

}  // namespace lamina::detail
