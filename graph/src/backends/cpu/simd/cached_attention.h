#pragma once

// Attention of a few queries that share one head of keys. It reads keys and values where they lie, and keeps a running
// softmax over blocks of them, so it needs no memory that grows with their number.

#include <array>
#include <cstdint>
#include <span>

namespace lamina::cpu {

/// The keys and values at `count` positions from `first` on. Strides are the distances between positions.
struct KeyRun {
  int64_t first, count;
  const float *keys, *values;
  int64_t key_stride, value_stride;
  /// Whether each key is seen, or null if all are. A query's own flags begin its `mask_head` times `mask_head_stride`
  /// further on.
  const bool* mask;
  int64_t mask_stride, mask_head_stride;
};

struct CachedQuery {
  const float* query;
  float* output;
  /// The range of positions that it may see.
  int64_t first, end;
  int64_t mask_head;
};

struct QueryGroup {
  static constexpr int max_queries = 4;

  std::span<const CachedQuery> queries;
  std::span<const KeyRun> runs;
  int64_t depth, value_depth;
  /// Turns the product of a query and a key into the base-2 logarithm of their weight.
  float scale;
};

/// Gives which queries have seen a key. The outputs of the others are 0.
std::array<bool, QueryGroup::max_queries> attend_to_runs(const QueryGroup& group);

}  // namespace lamina::cpu
