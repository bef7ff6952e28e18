#include "ops/attention_cache.h"

#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>

#include "ops/attention.h"
#include "ops/checks.h"
#include "ops/places.h"

namespace lamina::prim {
namespace {

void require_cache_for(const Spec& cache, const Spec& steps, const Spec& count) {
  const bool fits = cache.rank() == 4 && steps.rank() == 4 && cache.dtype == steps.dtype && cache.shape.known() &&
                    cache.shape[2] != 0 && count == Spec{{}, DType::int32} &&
                    compatible(steps.shape, {cache.shape[0], unknown, cache.shape[1], cache.shape[3]});
  require(fits, "a cache of {} cannot take steps of {} behind a count of {}.", cache, steps, count);
}

/// The position that each slot holds after `count` steps; negative if it holds none.
Tensor positions_in_slots(const Tensor& count, int64_t slots) {
  const Tensor last = count - 1;
  return last - ops::mod(last - ops::arange(slots), static_cast<double>(slots));
}

}  // namespace

Spec CachedAttention::infer(const Specs& inputs) {
  require_count(inputs, inputs.size() > query_mask ? mask_cache + 1 : value_cache + 1, name);
  Spec output = DotProductAttention().infer({inputs[query], inputs[key], inputs[value]});
  require(compatible(inputs[query].shape[1], inputs[key].shape[1]),
          "attention in a stream needs a key for each query, got {} and {}.", inputs[query].shape, inputs[key].shape);
  require_cache_for(inputs[key_cache], inputs[key], inputs[count]);
  require_cache_for(inputs[value_cache], inputs[value], inputs[count]);
  if (inputs.size() > query_mask) require_cache_for(inputs[mask_cache], inputs[key_mask], inputs[count]);
  return output;
}

Tensors CachedAttention::decompose(const Tensors& inputs) const {
  const Tensor held = positions_in_slots(inputs[count], inputs[key_cache].shape()[2]);
  const Tensor own = inputs[count] + ops::arange(inputs[query].shape()[1]);
  const Tensor positions = ops::concatenate({held, own}), distance = ops::expand_dims(own, -1) - positions;
  Tensor band = ops::logical_and(positions >= 0, distance >= 0);
  if (window > 0) band = ops::logical_and(band, distance < static_cast<double>(window));

  // An empty slot may hold NaN, which a weight of 0 would not stop.
  const auto all = [&](Input steps, Input cache) {
    const Tensor earlier =
        ops::where(lying_along(held >= 0, 1, 4), ops::swapaxes(inputs[cache], 1, 2), tensor(0, inputs[cache].dtype()));
    return ops::concatenate({earlier, inputs[steps]}, 1);
  };
  ops::DotProductAttentionOptions seen = {
      .masks = {band}, .scale = scale, .zeroes_blind_queries = zeroes_blind_queries};
  if (inputs.size() > query_mask) {
    seen.masks.push_back(ops::transpose(inputs[query_mask], {0, 2, 1, 3}));
    seen.masks.push_back(ops::transpose(all(key_mask, mask_cache), {0, 2, 3, 1}));
  }
  Tensor weights = detail::attention_weights(inputs[query], all(key, key_cache), seen);
  if (inputs.size() > query_mask && !zeroes_blind_queries) {
    // The softmax has spread a blind query's weight over all slots.
    weights = ops::where(band, weights, 0);
    weights /= ops::sum(weights, {.axis = -1, .keepdims = true});
  }
  return {detail::weigh_values(weights, all(value, value_cache))};
}

Spec WriteCache::infer(const Specs& inputs) {
  require_count(inputs, 3, name);
  require_cache_for(inputs[0], inputs[1], inputs[2]);
  return inputs[0];
}

Tensors WriteCache::decompose(const Tensors& inputs) {
  const Tensor &cache = inputs[0], &steps = inputs[1], &count = inputs[2];
  if (steps.shape()[1] == 0) return {cache};
  const Tensor places = positions_in_slots(count + ops::size(steps, 1, DType::int32), cache.shape()[2]) - count;
  const Tensor written = ops::take(ops::swapaxes(steps, 1, 2), ops::maximum(places, 0), 2);
  return {ops::where(lying_along(places >= 0, 2, 4), written, cache)};
}

}  // namespace lamina::prim
