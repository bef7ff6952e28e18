#pragma once

// Causal attention in a stream. A cache is (batch, heads, slots, depth), and holds the step at position p in slot
// p % slots. `count`, an int32 scalar, is the number of earlier steps. A slot that none of them has filled may hold
// anything, so a cache needs no clearing.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// (count, query, key, key cache, value, value cache) -> output, as causal DotProductAttention gives it for these
/// steps. The caches must hold all earlier steps that a query may see. Three inputs of bool may follow, with one head
/// or the query's, and a depth of 1: the queries' mask, the keys' mask, and its cache.
///
/// A query that sees no key gives 0, or else the mean of the values that it would see without the masks.
struct CachedAttention {
  static constexpr auto name = "cached_attention";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, scale, 1), (int64_t, window, 0, non_negative), (bool, zeroes_blind_queries, false))
  enum Input : uint8_t { count, query, key, key_cache, value, value_cache, query_mask, key_mask, mask_cache };

  static Spec infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

/// (cache, steps, count) -> the cache with the steps, which are (batch, steps, heads, depth), in their slots.
struct WriteCache {
  static constexpr auto name = "write_cache";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

}  // namespace lamina::prim
