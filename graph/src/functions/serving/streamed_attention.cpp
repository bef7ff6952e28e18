#include "functions/serving/streamed_attention.h"

#include <lamina/graph/array_ops.h>

#include <algorithm>

#include "base/lists.h"
#include "functions/serving/step_pairs.h"
#include "ops/attention_cache.h"
#include "ops/matmul.h"

namespace lamina::detail {
namespace {

/// Narrows the window to the keys that a pattern of bools shows. They must be a query's own and the latest before it.
void narrow_window(StreamRecorder& stream, const Op& op, const Tensor& by_distance, bool is_causal, int64_t& window) {
  const int64_t capacity = stream.settings.capacity;
  const std::vector<int32_t> seen = by_distance.to_vector<int32_t>();
  if (seen.size() == 1 && seen[0] != 0 && is_causal) return;
  // Of a pattern, nothing is known beyond the capacity.
  stream.limit_to_capacity();
  const auto own = seen.begin() + (seen.size() == 1 ? 0 : capacity - 1);
  if (!is_causal && (seen.size() == 1 || std::count(seen.begin(), own, 1) > 0))
    StreamRecorder::refuse_op(op, "lets a step attend to later ones");
  const auto end = std::find(own, seen.end(), 0);
  if (end == own || std::count(end, seen.end(), 1) > 0)
    StreamRecorder::refuse_op(op, "has a mask that is neither a triangle nor a sliding window");
  if (end != seen.end() && (window == 0 || end - own < window)) window = end - own;
}

/// The inputs of CachedAttention that stand for masks of four axes.
Tensors cached_masks(StreamRecorder& stream, const Tensors& masks, const Shape& query, int64_t slots) {
  const bool has_heads = std::ranges::any_of(masks, [](const Tensor& mask) { return mask.shape()[1] != 1; });
  Tensor of_queries = ops::ones({query[0], query[1], has_heads ? query[2] : Dim(1), 1}, DType::boolean);
  Tensor of_keys = of_queries;
  for (const Tensor& mask : masks) {
    if (mask.shape()[3] == 1) {
      of_queries = ops::logical_and(of_queries, ops::transpose(mask, {0, 2, 1, 3}));
    } else {
      of_keys = ops::logical_and(of_keys, ops::transpose(mask, {0, 3, 1, 2}));
    }
  }
  return {of_queries, of_keys, stream.cache_of(of_keys, slots)};
}

bool hides_keys(const Tensors& masks) {
  return std::ranges::any_of(masks, [](const Tensor& mask) { return mask.shape()[3] != 1; });
}

/// Whether each query sees some key: without masks its own, and else perhaps the first.
bool sees_some_key(StreamRecorder& stream, const Tensors& masks, int64_t window) {
  return std::ranges::all_of(masks, [&](const Tensor& mask) {
    return window == 0 && mask.shape()[3] != 1 && stream.holds_at_first_step(mask);
  });
}

/// Gives attention's output its time axis, and notes whether a query may have taken the mean of all values.
Tensors as_attended(StreamRecorder& stream, const Tensor& output, TimeAxis time, bool may_take_mean) {
  stream.edit_facts(output).differs_where_masked = may_take_mean;
  return {stream.set_time(output, time)};
}

Tensor with_caches(StreamRecorder& stream, const prim::CachedAttention& op, const Tensor& query, const Tensor& key,
                   const Tensor& value, const Tensors& masks) {
  // A window forgets, so its stream can go on for ever.
  const bool forgets = op.window > 0 && op.window - 1 <= stream.settings.capacity;
  if (!forgets) stream.limit_to_capacity();
  const int64_t slots = std::max<int64_t>(forgets ? std::min(op.window - 1, stream.reach()) : stream.reach(), 1);
  const Tensors inputs = {
      stream.count(), query, key, stream.cache_of(key, slots), value, stream.cache_of(value, slots)};
  return record(op, masks.empty() ? inputs : joined(inputs, cached_masks(stream, masks, query.shape(), slots)));
}

/// The product of attention's weights and its values.
std::optional<Tensors> weighing(StreamRecorder& stream, const Op& op, const prim::MatMul& product,
                                const Tensors& inputs) {
  const StepPairs weights = *stream.facts(inputs[0]).pairs;
  const int rank = inputs[1].rank();
  if (weights.kind != StepPairs::Kind::weights || product.transpose_a ||
      stream.facts(inputs[1]).time != TimeAxis{.axis = rank - (product.transpose_b ? 1 : 2)})
    return {};
  prim::CachedAttention attention = {.scale = weights.scale};
  narrow_window(stream, op, weights.by_distance, false, attention.window);
  const Tensor value = product.transpose_b ? ops::swapaxes(inputs[1], -1, -2) : inputs[1];
  const Tensors masks = reshaped_masks(weights.masks, leading_axes(inputs[0].shape()), {weights.query.shape()[0], 1});
  if (!hides_keys(masks)) stream.require_same_where_masked(op, inputs);
  attention.zeroes_blind_queries = sees_some_key(stream, masks, attention.window);
  const Tensor output = with_caches(stream, attention, weights.query, weights.key, as_one_head(value), masks);
  return as_attended(stream, ops::reshape(output, value.shape()), {.axis = rank - 2}, !attention.zeroes_blind_queries);
}

}  // namespace

std::optional<Tensors> attending(StreamRecorder& stream, const prim::DotProductAttention& op, const Tensors& inputs) {
  const TimeAxis time = {.axis = 1};
  if (stream.times_of(part(inputs, 0, 3)) != TimeAxes(3, time) || op.dropout > 0) return {};
  Tensor seen = tensor(1, DType::boolean);
  Tensors masks;
  for (const Tensor& given : op.masks_of(inputs)) {
    const std::optional<StepPairs> pattern = as_step_pairs(stream, given);
    if (!pattern || pattern->kind != StepPairs::Kind::pattern) return {};
    const Shape leading = leading_axes(given.shape());
    masks = joined(masks, reshaped_masks(pattern->masks, leading, leading));
    const EagerScope now;
    seen = ops::logical_and(seen, pattern->by_distance);
  }
  prim::CachedAttention attention = {op.scale, op.window, op.zeroes_blind_queries};
  narrow_window(stream, OpOf(op), seen, op.is_causal, attention.window);
  if (!hides_keys(masks)) stream.require_same_where_masked(OpOf(op), part(inputs, 1, 2));
  // Either rule for blind queries suits where there are none, and this one needs no later steps.
  attention.zeroes_blind_queries |= sees_some_key(stream, masks, attention.window);
  return as_attended(stream, with_caches(stream, attention, inputs[0], inputs[1], inputs[2], masks), time,
                     !attention.zeroes_blind_queries);
}

std::optional<Tensors> on_pairs_of_steps(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs) {
  if (const auto* product = op->as<prim::MatMul>(); product != nullptr && stream.facts(inputs[0]).pairs != nullptr)
    return weighing(stream, *op, *product, inputs);
  std::optional<StepPairs> pairs = step_pairs_after(stream, op, inputs);
  if (!pairs) return {};
  Tensors outputs = record_op(op, inputs);
  for (const int back : {1, 2}) stream.note_length(outputs[0].shape().end()[-back], {});
  stream.edit_facts(outputs[0]).pairs = std::make_shared<StepPairs>(std::move(*pairs));
  return outputs;
}

}  // namespace lamina::detail
