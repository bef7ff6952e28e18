#include "functions/serving/time_axis.h"

#include <algorithm>

#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/elementwise_facts.h"
#include "ops/gelu.h"
#include "ops/hash_bucket.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/pass_through.h"
#include "ops/picture_ops.h"
#include "ops/pool.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/round_to.h"
#include "ops/softmax.h"
#include "ops/stored_products.h"

namespace lamina::detail {
namespace {

using MaybeTime = std::optional<TimeAxis>;

MaybeTime time_if(bool holds, TimeAxis time) { return holds ? MaybeTime(time) : std::nullopt; }

/// An operand without steps must be the same for all.
MaybeTime after_broadcast(const Specs& inputs, const TimeAxes& times, TimeAxis time, int rank) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = time.axis - (rank - inputs[i].rank());
    if (times[i] ? times[i] != time.at(axis) : axis >= 0 && inputs[i].shape[axis] != 1) return {};
  }
  return time;
}

MaybeTime after_reshape(const Shape& from, TimeAxis time, const Shape& to) {
  const auto product = [](const Shape& shape, int first, int end) {
    return Shape(shape.begin() + first, shape.begin() + end).elements();
  };
  const int64_t before = product(from, 0, time.axis) * time.outer;
  const int64_t after = product(from, time.axis + 1, from.rank()) * time.inner;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    const Dim leading = product(to, 0, axis), trailing = product(to, axis + 1, to.rank());
    if (to[axis].known() && trailing * to[axis] <= after) continue;
    if (!leading.known() || leading * trailing == 0 || before % leading != 0 || after % trailing != 0) return {};
    return TimeAxis{axis, before / leading, after / trailing, time.lead};
  }
  return {};
}

MaybeTime after_matmul(const prim::MatMul& op, const TimeAxes& times, TimeAxis time, int rank) {
  if (time.axis < rank - 2) return time_if(times[0] == times[1], time);
  if (times[0]) return time_if(!times[1] && time.axis == rank - (op.transpose_a ? 1 : 2), time.at(rank - 2));
  return time_if(time.axis == rank - (op.transpose_b ? 2 : 1), time.at(rank - 1));
}

MaybeTime after_reduction(const Ints& axes, TimeAxis time) {
  const auto earlier = std::ranges::count_if(axes, [&](int64_t axis) { return axis < time.axis; });
  return time_if(std::ranges::count(axes, time.axis) == 0, time.at(time.axis - static_cast<int>(earlier)));
}

/// The output's time axis, for an op of which only the first input has steps.
MaybeTime after_first_input(const Op& op, const Specs& inputs, TimeAxis time, const Spec& output) {
  if (op.as<prim::Reshape>() != nullptr) return after_reshape(inputs[0].shape, time, output.shape);
  if (const auto* transpose = op.as<prim::Transpose>())
    return time.at(static_cast<int>(std::ranges::find(transpose->axes, time.axis) - transpose->axes.begin()));
  if (const auto* split = op.as<prim::Split>()) return time_if(split->axis != time.axis, time);
  if (const auto* slice = op.as<prim::Slice>()) {
    const prim::Range& range = slice->range;
    return time_if(range.axis != time.axis || (range.start == 0 && range.step == 1 && range.stop >= INT32_MAX), time);
  }
  if (const auto* sum = op.as<prim::Sum>()) return after_reduction(sum->axes, time);
  if (const auto* max = op.as<prim::Max>()) return after_reduction(max->axes, time);
  if (is_op_among<prim::ArgMax, prim::CumulativeSum, prim::LayerNorm, prim::Softmax, prim::Sort>(op))
    return time_if(time.axis < inputs[0].rank() - 1, time);
  if (op.as<prim::Gather>() != nullptr) return time_if(time.axis > 0, time.at(time.axis - 1 + inputs[1].rank()));
  if (is_op_among<prim::ConvTranspose, prim::Resize>(op)) return time_if(time.axis == 0, time);
  const prim::Window* window = window_in(op);
  if (window == nullptr || time.axis == inputs[0].rank() - 1) return {};
  const size_t along = time.axis - 1;
  return time_if(
      time.axis == 0 || (window->sizes[along] == 1 && window->strides[along] == 1 && window->given_padding(along) == 0),
      time);
}

}  // namespace

bool broadcasts_elementwise(const Op& op) {
  using namespace prim;
  return elementwise_facts(op) != nullptr || is_op_among<Barrier, BroadcastTo, Gelu, HashBucket, RoundTo>(op);
}

const prim::Window* window_in(const Op& op) {
  if (const auto* conv = op.as<prim::Conv>()) return &conv->window;
  if (const auto* pool = op.as<prim::MaxPool>()) return &pool->window;
  const auto* pool = op.as<prim::AveragePool>();
  return pool != nullptr ? &pool->window : nullptr;
}

MaybeTime time_axis_after(const Op& op, const Specs& inputs, const TimeAxes& times, const Spec& output) {
  const auto has_steps = [](const MaybeTime& time) { return time.has_value(); };
  const size_t first = std::ranges::find_if(times, has_steps) - times.begin();
  const TimeAxis time = times.at(first).value_or(TimeAxis());
  const auto count = static_cast<size_t>(std::ranges::count(times, MaybeTime(time)));
  if (broadcasts_elementwise(op))
    return after_broadcast(inputs, times, time.at(time.axis + output.rank() - inputs[first].rank()), output.rank());
  if (const auto* matmul = op.as<prim::MatMul>()) return after_matmul(*matmul, times, time, output.rank());
  if (prim::is_stored_product(op))
    return time_if(first == 0 && time.axis == 0 && std::ranges::count_if(times, has_steps) == 1, time);
  if (const auto* join = op.as<prim::Concatenate>())
    return time_if(join->axis != time.axis && count == times.size(), time);
  if (const auto* pass = op.as<prim::Recurrence>()) {
    // Its rows are apart from each other, so they may be steps. All inputs but the weights have rows.
    const size_t weights = pass->is_lstm() ? 1 : 2;
    return time_if(time.axis == 0 && !times[prim::Recurrence::recurrent_kernel] && count + weights == times.size(),
                   time);
  }
  if (std::ranges::count_if(times, has_steps) > 1) return {};
  if (first == 0) return after_first_input(op, inputs, time, output);
  return time_if(op.as<prim::Gather>() != nullptr, time);
}

}  // namespace lamina::detail
