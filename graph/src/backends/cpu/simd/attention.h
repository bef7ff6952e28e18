#pragma once

// Attention for one tile of a head's queries. Scores lie transposed, with a row for each key and a lane for each query,
// so that a softmax needs no sum across lanes, and keys and values need no transposing.

#include <cstdint>

#include "backends/cpu/simd/prefetcher.h"

namespace lamina::cpu {

/// The most queries of a tile, and the stride of all arrays with a column for each. That is whole register tiles on
/// every instruction set, and an odd number of cache lines.
inline constexpr int64_t tile_queries = 48;
inline constexpr int64_t keys_per_word = 32;

/// A matrix whose rows are filled up with zeros to whole vectors.
struct DenseRows {
  float* data;
  int64_t columns, stride;

  float* row(int64_t index) const { return data + index * stride; }
  DenseRows from(int64_t index) const { return {row(index), columns, stride}; }
};

/// Which keys the queries of a tile read. Bit k % 32 of word [k / 32][query] stands for key k.
struct TileKeys {
  /// No query sees a key outside this range, and each sees one inside.
  int64_t first, end;
  /// One row of words: the keys that are hidden from some query. Only their bits of `seen` are read.
  const uint32_t* partly_hidden;
  const uint32_t* seen;
  /// The weights that dropout keeps, or null; and what it multiplies them by.
  const uint32_t* kept;
  float kept_factor;
};

struct AttentionTile {
  int64_t count;
  TileKeys visible;
  /// The product of a query and a key is the base-2 logarithm of their weight, before normalizing.
  DenseRows queries, keys, values;
  /// Room for a transposed matrix of queries or outputs, and for a row of scores for each key.
  float *transposed, *scores;
  Prefetcher* upcoming;
};

struct TileGradients {
  DenseRows doutput;
  /// The gradient of the weights' natural logarithms, multiplied with the keys, and with the queries.
  DenseRows dqueries, dkeys;
  DenseRows dvalues;
  /// Whether to add to `dkeys` and `dvalues`. Only the rows of the visible keys are touched.
  bool accumulate;
  /// As large as the tile's `transposed` and `scores`.
  float *transposed, *dscores;
};

/// Rows of an operand. The element (r, c) is data[rows[r] * stride + c], and a negative index stands for no row.
template <class Element>
struct IndexedRows {
  Element* data;
  int64_t stride;
  const int32_t* rows;
  int64_t count;
};

/// One instruction set's kernels.
struct AttentionKernels {
  int64_t lanes;
  void (*attend)(const AttentionTile& tile, const DenseRows& output);
  void (*differentiate)(const AttentionTile& tile, const TileGradients& gradients);
  /// These two copy rows and multiply them by `factor`. A missing row is read as zeros, and is not written.
  void (*gather)(const IndexedRows<const float>& from, float factor, const DenseRows& to);
  void (*scatter)(const DenseRows& from, float factor, const IndexedRows<float>& to);
};

const AttentionKernels& best_attention_kernels();

}  // namespace lamina::cpu
