#pragma once

// Attention's masks, causal band and dropout, as a bit for each query and key.

#include <lamina/graph/kernel.h>

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/attention.h"
#include "ops/attention.h"

namespace lamina::cpu {

/// The lengths of (batch, heads, queries, keys).
struct ScoresShape {
  int64_t batch, heads, queries, keys;
};

/// What is known of the masks when attention is planned.
struct MaskPlan {
  struct Mask {
    size_t input;
    /// 0 along an axis that is broadcast.
    std::array<int64_t, 4> strides;
  };

  MaskPlan() = default;
  /// The masks are the inputs from `first_input` on, and dropout's key follows them.
  MaskPlan(const prim::DotProductAttention& attention, const ScoresShape& scores, const Specs& masks,
           size_t first_input, ScratchLayout& layout);

  prim::DotProductAttention op;
  ScoresShape shape = {};
  /// The masks that do not tell keys apart, those that tell only keys apart, and the others.
  std::vector<Mask> of_queries, of_keys, of_pairs;
  size_t random_key_input = 0;
  /// How many words hold a bit for each key.
  int64_t words = 0;
  ScratchArray<uint32_t> common, partly_hidden, seen, kept;
  ScratchArray<uint64_t> drawn;
};

/// Finds the keys that the tiles of one head read.
class HeadMasks {
 public:
  /// A key with a negative entry in `key_rows` is hidden.
  HeadMasks(const MaskPlan& plan, const KernelArgs& args, std::byte* scratch, int64_t batch, int64_t head,
            const int32_t* key_rows);

  /// Makes the query the next of the tile, if it sees any key.
  bool add(int64_t query);
  /// Ends a tile, to which at least one query was added.
  TileKeys finish_tile();
  /// Dropout's bits for all keys of a query that is in no tile, as those of a tile's first query; null without dropout.
  const uint32_t* kept_by(int64_t query);

 private:
  const uint8_t* row_of(const MaskPlan::Mask& mask, int64_t query) const;
  bool differs_by_query() const;
  /// Fills `kept_` for these queries, which ascend.
  void draw(std::span<const int64_t> queries, int64_t first_key, int64_t end_key);

  const MaskPlan& plan_;
  const KernelArgs& args_;
  int64_t batch_, head_;
  /// The keys that no mask of keys hides, and their range.
  uint32_t* common_;
  int64_t first_ = 0, end_ = 0;
  uint32_t *partly_hidden_, *seen_, *kept_;
  uint64_t* drawn_;
  std::array<int64_t, tile_queries> queries_;
  int64_t count_ = 0;
};

}  // namespace lamina::cpu
