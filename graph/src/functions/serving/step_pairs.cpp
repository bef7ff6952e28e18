#include "functions/serving/step_pairs.h"

#include <lamina/graph/array_ops.h>

#include <algorithm>

#include "base/lists.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/elementwise_facts.h"
#include "ops/matmul.h"
#include "ops/pass_through.h"
#include "ops/round_to.h"
#include "ops/softmax.h"

namespace lamina::detail {
namespace {

using Kind = StepPairs::Kind;
using MaybePairs = std::optional<StepPairs>;

/// A score this far below the others has a weight of 0, also in float64.
constexpr double highest_hidden_score = -1000;

bool holds_everywhere(const Tensor& truths) { return ops::min(truths).item<bool>(); }

Tensor all_distances(const StreamRecorder& stream) {
  const int64_t capacity = stream.settings.capacity;
  return ops::arange(2 * capacity - 1) - static_cast<double>(capacity - 1);
}

bool ends_in_steps(const StreamRecorder& stream, const Shape& shape) {
  const auto holds_steps = [&](Dim length) {
    const std::optional<TimeAxis> time = stream.time_in(length);
    // Two symbols for the steps broadcast to a length without a name.
    return time ? time->is_plain() : length == unknown || length == stream.settings.own_steps;
  };
  return shape.rank() >= 2 && leading_axes(shape).known() && std::all_of(shape.end() - 2, shape.end(), holds_steps);
}

/// How far the value's time axis lies from its end, if it has plain steps; else 0.
int steps_from_back(const StreamRecorder& stream, const Tensor& value) {
  const std::optional<TimeAxis> time = stream.facts(value).time;
  return time && time->is_plain() ? value.rank() - time->axis : 0;
}

MaybePairs as_diagonals(StreamRecorder& stream, const Tensor& value) {
  const Tensor known = ends_in_steps(stream, value.shape()) ? stream.constant(value) : Tensor();
  if (!known.defined() || known.shape().elements() == 0) return {};
  const int64_t length = known.shape().back();
  stream.limit_to_table(length);
  const EagerScope now;
  const Tensor flat = ops::reshape(known, {-1}), places = ops::arange(length);
  const auto at = [&](const Tensor& distances) {
    const Tensor inside = ops::clip(distances, static_cast<double>(1 - length), static_cast<double>(length - 1));
    return ops::gather(flat, ops::where(inside >= 0, inside * static_cast<double>(length), -inside));
  };
  if (!holds_everywhere(ops::equal(known, at(ops::expand_dims(places, -1) - places)))) return {};
  return StepPairs{.by_distance = at(all_distances(stream))};
}

/// The difference or comparison of a column of positions and a row of them.
MaybePairs between_positions(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  if (!is_op_among<prim::Subtract, prim::Less, prim::LessEqual, prim::Equal>(*op)) return {};
  if (steps_from_back(stream, inputs[0]) * steps_from_back(stream, inputs[1]) != 2) return {};
  Tensors operands;
  for (const Tensor& input : inputs) {
    const Tensor values = stream.at_first_steps(input, stream.settings.capacity);
    if (!values.defined()) return {};
    const int back = steps_from_back(stream, input);
    const EagerScope now;
    const Tensor rows = ops::moveaxis(values, -back, -1), first = ops::reshape(rows, {-1})[0];
    if (!holds_everywhere(ops::equal(rows, first + ops::arange(rows.shape().back(), rows.dtype())))) return {};
    operands.push_back(back == 2 ? first + ops::cast(all_distances(stream), rows.dtype()) : first);
  }
  const EagerScope now;
  return StepPairs{.by_distance = record_op(op, operands)};
}

MaybePairs product_of_steps(StreamRecorder& stream, const prim::MatMul& op, const Tensors& inputs) {
  if (steps_from_back(stream, inputs[0]) != (op.transpose_a ? 1 : 2) ||
      steps_from_back(stream, inputs[1]) != (op.transpose_b ? 2 : 1))
    return {};
  return StepPairs{.kind = Kind::scores,
                   .by_distance = tensor(1, DType::boolean),
                   .query = as_one_head(op.transpose_a ? ops::swapaxes(inputs[0], -1, -2) : inputs[0]),
                   .key = as_one_head(op.transpose_b ? inputs[1] : ops::swapaxes(inputs[1], -1, -2))};
}

MaybePairs of_patterns(const OpPtr& op, const std::vector<StepPairs>& patterns) {
  StepPairs result;
  Tensors operands;
  for (const StepPairs& pattern : patterns) {
    operands.push_back(pattern.by_distance);
    result.masks = joined(result.masks, pattern.masks);
  }
  const EagerScope now;
  result.by_distance = record_op(op, operands);
  const bool keeps_masks = is_op_among<prim::Minimum, prim::Cast>(*op) && result.by_distance.dtype() == DType::boolean;
  return result.masks.empty() || keeps_masks ? MaybePairs(result) : std::nullopt;
}

std::optional<double> number_in(const StepPairs& pairs) {
  const bool is_number = pairs.kind == Kind::pattern && pairs.masks.empty() && pairs.by_distance.rank() == 0;
  return is_number ? std::optional(pairs.by_distance.item<double>()) : std::nullopt;
}

StepPairs hiding(StepPairs scores, const Tensor& seen, const Tensors& masks, double hidden) {
  scores.by_distance = ops::logical_and(scores.by_distance, seen);
  scores.masks = joined(scores.masks, masks);
  scores.hidden = std::max(scores.hidden, hidden);
  return scores;
}

/// An elementwise op that scales the scores at `place` among its operands, or hides some of them.
MaybePairs of_scores(const Op& op, const std::vector<StepPairs>& operands, size_t place) {
  const EagerScope now;
  StepPairs scores = operands[place];
  if (op.as<prim::Where>() != nullptr) {
    const StepPairs& condition = operands[0];
    const std::optional<double> fill = number_in(operands[3 - place]);
    if (!fill || (place == 2 && !condition.masks.empty())) return {};
    return hiding(scores, place == 1 ? condition.by_distance : ops::logical_not(condition.by_distance), condition.masks,
                  *fill);
  }
  if (operands.size() != 2) return {};
  const StepPairs& other = operands[1 - place];
  const bool divides = op.as<prim::Divide>() != nullptr && place == 0;
  if (const std::optional<double> number = number_in(other);
      number && (divides || op.as<prim::Multiply>() != nullptr)) {
    const double factor = divides ? 1 / *number : *number;
    scores.scale *= factor;
    if (!scores.masks.empty() || !holds_everywhere(scores.by_distance)) scores.hidden *= factor;
    return scores;
  }
  const bool subtracts = op.as<prim::Subtract>() != nullptr && place == 0;
  if (!subtracts && op.as<prim::Add>() == nullptr) return {};
  const Tensor bias = subtracts ? -other.by_distance : other.by_distance, seen = ops::equal(bias, 0);
  return hiding(scores, seen, {}, ops::max(ops::where(seen, -HUGE_VAL, bias)).item<double>());
}

MaybePairs elementwise_pairs(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs, const Shape& shape) {
  if (MaybePairs pairs = between_positions(stream, op, inputs)) return pairs;
  std::vector<StepPairs> operands;
  Ints others;
  for (const Tensor& input : inputs) {
    const MaybePairs pairs = as_step_pairs(stream, input);
    if (!pairs) return {};
    if (pairs->kind != Kind::pattern) others.push_back(std::ssize(operands));
    operands.push_back(*pairs);
  }
  if (others.empty()) return of_patterns(op, operands);
  const StepPairs& scores = operands[others[0]];
  if (others.size() > 1 || scores.kind != Kind::scores || scores.query.shape()[0] != leading_axes(shape).elements())
    return {};
  return of_scores(*op, operands, others[0]);
}

MaybePairs transposed_pairs(StepPairs pairs, const Ints& axes) {
  Ints swapped = axes;
  std::swap(swapped.end()[-1], swapped.end()[-2]);
  if (!std::ranges::is_sorted(swapped) || pairs.kind == Kind::weights) return {};
  for (Tensor& mask : pairs.masks) mask = ops::swapaxes(mask, -1, -2);
  std::swap(pairs.query, pairs.key);
  const EagerScope now;
  if (pairs.by_distance.rank() > 0) pairs.by_distance = ops::flip(pairs.by_distance);
  return pairs;
}

}  // namespace

Tensor as_one_head(const Tensor& matrices) {
  const Shape& shape = matrices.shape();
  return ops::reshape(matrices, {leading_axes(shape).elements(), shape.end()[-2], 1, shape.back()});
}

Tensors reshaped_masks(const Tensors& masks, const Shape& from, const Shape& to) {
  Tensors reshaped;
  for (const Tensor& mask : masks) {
    Shape wide = from, shape = to;
    for (Shape* each : {&wide, &shape}) each->insert(each->end(), mask.shape().end() - 2, mask.shape().end());
    reshaped.push_back(ops::reshape(ops::broadcast_to(mask, wide), shape));
  }
  return reshaped;
}

MaybePairs as_step_pairs(StreamRecorder& stream, const Tensor& value) {
  if (const auto& pairs = stream.facts(value).pairs) return *pairs;
  if (const Tensor number = stream.uniform(value); number.defined()) return StepPairs{.by_distance = number};
  if (value.rank() < 2 && value.dtype() == DType::boolean) {
    const Tensor row = ops::reshape(value, {1, value.rank() == 1 ? value.shape()[0] : Dim(1)});
    if (const std::optional<TimeAxis> time = stream.facts(value).time) stream.set_time(row, time->at(1));
    return as_step_pairs(stream, row);
  }
  if (value.rank() < 2) return {};
  const Dim rows = value.shape().end()[-2], columns = value.shape().back();
  if (value.dtype() != DType::boolean || (rows != 1 && columns != 1)) return as_diagonals(stream, value);
  const int back = columns != 1 ? 1 : rows != 1 ? 2 : 0;
  const bool is_table = back > 0 && !stream.facts(value).time;
  const Tensor mask = is_table ? stream.rows_of_table(value, value.rank() - back) : value;
  if (!mask.defined() || steps_from_back(stream, mask) != back || !leading_axes(mask.shape()).known()) return {};
  return StepPairs{.by_distance = tensor(1, DType::boolean), .masks = {mask}};
}

MaybePairs step_pairs_after(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  const Specs outputs = op->infer(specs_of(inputs));
  if (outputs.size() != 1 || !ends_in_steps(stream, outputs[0].shape)) return {};
  const Shape& shape = outputs[0].shape;
  if (const auto* matmul = op->as<prim::MatMul>()) return product_of_steps(stream, *matmul, inputs);
  if (prim::elementwise_facts(*op) != nullptr) return elementwise_pairs(stream, op, inputs, shape);
  MaybePairs pairs = inputs.size() == 1 ? as_step_pairs(stream, inputs[0]) : std::nullopt;
  if (!pairs) return {};
  if (op->as<prim::BroadcastTo>() != nullptr && pairs->kind == Kind::pattern) return pairs;
  if (stream.facts(inputs[0]).pairs == nullptr) return {};
  const Shape before = leading_axes(inputs[0].shape());
  if (before.elements() != leading_axes(shape).elements()) return {};
  if (const auto* transpose = op->as<prim::Transpose>()) return transposed_pairs(*pairs, transpose->axes);
  if (op->as<prim::Reshape>() != nullptr) {
    pairs->masks = reshaped_masks(pairs->masks, before, leading_axes(shape));
    return pairs;
  }
  if (is_op_among<prim::Barrier, prim::BroadcastTo, prim::RoundTo, prim::StopGradient>(*op)) return pairs;
  if (op->as<prim::Softmax>() == nullptr || pairs->kind != Kind::scores || !(pairs->hidden <= highest_hidden_score))
    return {};
  pairs->kind = Kind::weights;
  return pairs;
}

}  // namespace lamina::detail
