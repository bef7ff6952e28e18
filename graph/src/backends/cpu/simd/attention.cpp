#include "backends/cpu/simd/attention.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/simd/pack.h"
#include "base/whole_numbers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, one row of b and one value of a must fit the vector registers: 32 on AVX-512 and NEON, else 16.
#if HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON
constexpr int max_vectors = 4, max_sums = 24;
#else
constexpr int max_vectors = 3, max_sums = 12;
#endif

/// The scores of so many keys, 18 KiB, are still in L1 when the next pass reads them.
constexpr int64_t block_keys = 96;
/// A product fetches a line for this many steps. That covers the operands of a head of 128 keys; on Zen 3 twice as many
/// lines were 2% slower, and none 3 to 8%.
constexpr int64_t steps_per_line = 8;

/// c[r * c_stride + j] = the sum over k < depth of a[r * a_stride + k * a_step] * b[k * b_stride + j], in whole
/// vectors.
struct Product {
  int64_t rows, columns, depth;
  const float* a;
  int64_t a_stride, a_step;
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t c_stride;
  bool accumulate;
};

/// Multiplies the rows from `row` on, in tiles of `Rows` and then in smaller ones.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_strip(const Product& product, int64_t row, int64_t column, Prefetcher& upcoming) {
  const Product p = product;
  const int64_t lines = divide_up(p.depth, steps_per_line);
  const auto for_each_sum = [](const auto& body) HWY_ATTR {
    LAMINA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      LAMINA_UNROLL
      for (int v = 0; v < Vectors; ++v) body(r, v);
    }
  };
  for (; row + Rows <= p.rows; row += Rows) {
    upcoming.fetch(lines);
    float* c = p.c + row * p.c_stride + column;
    Floats sums[Rows][Vectors];
    for_each_sum([&](int r, int v) HWY_ATTR { sums[r][v] = zeros(); });
    const float *a = p.a + row * p.a_stride, *b = p.b + column;
    const float* const b_end = b + p.depth * p.b_stride;
    do {
      for_each_sum([&](int r, int v) HWY_ATTR {
        sums[r][v] = hn::MulAdd(splat(a[r * p.a_stride]), Whole::load(b + v * lanes), sums[r][v]);
      });
      a += p.a_step;
      b += p.b_stride;
    } while (b != b_end);
    if (p.accumulate) {
      for_each_sum([&](int r, int v)
                       HWY_ATTR { sums[r][v] = hn::Add(sums[r][v], Whole::load(c + r * p.c_stride + v * lanes)); });
    }
    for_each_sum([&](int r, int v) HWY_ATTR { Whole::store(sums[r][v], c + r * p.c_stride + v * lanes); });
  }
  if constexpr (Rows > 1) {
    if (row < p.rows) multiply_strip<std::bit_floor(Rows - 1U), Vectors>(product, row, column, upcoming);
  }
}

template <int Vectors = max_vectors>
HWY_INLINE void multiply_strip_of(int64_t vectors, const Product& product, int64_t column, Prefetcher& upcoming) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return multiply_strip_of<Vectors - 1>(vectors, product, column, upcoming);
  }
  // Each row takes a general register for its offset, which allows 8.
  multiply_strip<std::min(8, max_sums / Vectors), Vectors>(product, 0, column, upcoming);
}

void multiply(const Product& product, Prefetcher& upcoming) {
  int64_t left = divide_up(product.columns, lanes);
  for (int64_t column = 0; left > 0;) {
    // A strip of one vector would wait for its loads.
    const int64_t vectors = left == max_vectors + 1 ? max_vectors - 1 : std::min<int64_t>(left, max_vectors);
    multiply_strip_of(vectors, product, column, upcoming);
    column += vectors * lanes;
    left -= vectors;
  }
}

/// Some keys of a tile, with the three forms of products that meet their scores.
struct KeyBlock {
  const AttentionTile& tile;
  int64_t first, end;

  /// scores = rows × transposed
  void score(const DenseRows& rows, const float* transposed, float* scores) const {
    multiply({end - first, tile.count, rows.columns, rows.row(first), rows.stride, 1, transposed, tile_queries,
              scores + first * tile_queries, tile_queries, false},
             *tile.upcoming);
  }
  /// sums = scoresᵀ × rows, over all blocks
  void sum_over_keys(const float* scores, const DenseRows& rows, const DenseRows& sums) const {
    multiply({tile.count, rows.columns, end - first, scores + first * tile_queries, 1, tile_queries, rows.row(first),
              rows.stride, sums.data, sums.stride, first > tile.visible.first},
             *tile.upcoming);
  }
  /// sums = scores × rows
  void sum_over_queries(const float* scores, const DenseRows& rows, const DenseRows& sums, bool accumulate) const {
    multiply({end - first, rows.columns, tile.count, scores + first * tile_queries, tile_queries, 1, rows.data,
              rows.stride, sums.row(first), sums.stride, accumulate},
             *tile.upcoming);
  }
};

template <class Body>
HWY_INLINE void for_each_block(const AttentionTile& tile, const Body& body) {
  for (int64_t first = tile.visible.first; first < tile.visible.end; first += block_keys)
    body(KeyBlock{tile, first, std::min(first + block_keys, tile.visible.end)});
}

void transpose(const AttentionTile& tile, const DenseRows& rows, float* to) {
  pack_panel({rows.data, rows.stride, to, tile_queries, rows.columns, tile.count, true});
}

/// The bit of `key` for the queries from `query` on.
HWY_INLINE FloatMask bit_of(const uint32_t* words, uint64_t key, int64_t query) {
  const hn::RebindToUnsigned<FloatTag> word_tag;
  const auto bits = hn::LoadU(word_tag, words + key / keys_per_word * tile_queries + query);
  return hn::RebindMask(float_tag, hn::TestBit(bits, hn::Set(word_tag, 1U << key % keys_per_word)));
}

/// A number for each query of a tile.
struct ByQuery {
  explicit ByQuery(float value) { std::fill_n(values, tile_queries, value); }
  HWY_INLINE Floats at(int64_t query) const { return Whole::load(values + query); }
  HWY_INLINE void set(int64_t query, Floats to) { Whole::store(to, values + query); }
  HWY_INLINE void add(int64_t query, Floats term) { set(query, hn::Add(at(query), term)); }

  alignas(64) float values[tile_queries];
};

void hide(const KeyBlock& block) {
  const TileKeys visible = block.tile.visible;
  const int64_t count = block.tile.count;
  for (int64_t key = block.first, end = block.end; key < end; ++key) {
    const uint32_t hidden = visible.partly_hidden[key / keys_per_word] >> key % keys_per_word;
    if (hidden == 0) key |= keys_per_word - 1;
    if ((hidden & 1) == 0) continue;
    float* scores = block.tile.scores + key * tile_queries;
    for (int64_t query = 0; query < count; query += lanes) {
      const FloatMask seen = bit_of(visible.seen, key, query);
      Whole::store(hn::IfThenElse(seen, Whole::load(scores + query), hn::Neg(hn::Inf(float_tag))), scores + query);
    }
  }
}

/// Writes the scores, and gives each query's largest. A NaN that the maximum drops still reaches the sum.
ByQuery score_keys(const AttentionTile& tile) {
  transpose(tile, tile.queries, tile.transposed);
  ByQuery largest(-std::numeric_limits<float>::infinity());
  for_each_block(tile, [&](const KeyBlock& block) HWY_ATTR {
    block.score(tile.keys, tile.transposed, tile.scores);
    hide(block);
    for (int64_t query = 0; query < tile.count; query += lanes) {
      const float* scores = tile.scores + query;
      // Two chains of maxima hide each other's latency.
      Floats even = largest.at(query), odd = Whole::load(scores + (block.end - 1) * tile_queries);
      for (int64_t key = block.first; key + 1 < block.end; key += 2) {
        even = hn::Max(even, Whole::load(scores + key * tile_queries));
        odd = hn::Max(odd, Whole::load(scores + (key + 1) * tile_queries));
      }
      largest.set(query, hn::Max(even, odd));
    }
  });
  return largest;
}

/// What dropout multiplies some weights by.
template <bool Drops>
struct Dropping {
  HWY_INLINE Floats operator()(Floats x, int64_t key, int64_t query) const {
    if constexpr (Drops) return hn::Mul(x, hn::IfThenElseZero(bit_of(kept, key, query), splat(factor)));
    return x;
  }

  const uint32_t* kept;
  float factor;
};

template <bool Drops>
HWY_FLATTEN void attend_with(const AttentionTile& tile, const DenseRows& output) {
  const Dropping<Drops> dropped{tile.visible.kept, tile.visible.kept_factor};
  const ByQuery largest = score_keys(tile);
  ByQuery totals(0);
  for_each_block(tile, [&](const KeyBlock block) HWY_ATTR {
    for (int64_t query = 0; query < tile.count; query += lanes) {
      float* scores = tile.scores + query;
      const Floats shift = largest.at(query);
      Floats total = zeros();
      for (int64_t key = block.first; key < block.end; ++key) {
        const Floats power = exp2_at_most_0(hn::Sub(Whole::load(scores + key * tile_queries), shift));
        total = hn::Add(total, power);
        Whole::store(dropped(power, key, query), scores + key * tile_queries);
      }
      totals.add(query, total);
    }
    block.sum_over_keys(tile.scores, tile.values, output);
  });
  for (int64_t query = 0; query < tile.count; query += lanes) totals.set(query, hn::Div(splat(1), totals.at(query)));
  const DenseRows sums = output;
  for (int64_t query = 0, count = tile.count; query < count; ++query) {
    const Floats factor = splat(totals.values[query]);
    for (float *sum = sums.row(query), *end = sum + sums.columns; sum < end; sum += lanes)
      Whole::store(hn::Mul(Whole::load(sum), factor), sum);
  }
}

template <bool Drops>
HWY_FLATTEN void differentiate_with(const AttentionTile& tile, const TileGradients& gradients) {
  const Dropping<Drops> dropped{tile.visible.kept, tile.visible.kept_factor};
  const ByQuery largest = score_keys(tile);
  transpose(tile, gradients.doutput, gradients.transposed);
  ByQuery totals(0), weighted(0);
  for_each_block(tile, [&](const KeyBlock block) HWY_ATTR {
    block.score(tile.values, gradients.transposed, gradients.dscores);
    for (int64_t query = 0; query < tile.count; query += lanes) {
      float *scores = tile.scores + query, *dweights = gradients.dscores + query;
      const Floats shift = largest.at(query);
      Floats total = zeros(), products = zeros();
      for (int64_t key = block.first; key < block.end; ++key) {
        const Floats power = exp2_at_most_0(hn::Sub(Whole::load(scores + key * tile_queries), shift));
        const Floats dweight = dropped(Whole::load(dweights + key * tile_queries), key, query);
        total = hn::Add(total, power);
        products = hn::MulAdd(power, dweight, products);
        Whole::store(power, scores + key * tile_queries);
        if constexpr (Drops) Whole::store(dweight, dweights + key * tile_queries);
      }
      totals.add(query, total);
      weighted.add(query, products);
    }
  });
  for_each_block(tile, [&](const KeyBlock block) HWY_ATTR {
    for (int64_t query = 0; query < tile.count; query += lanes) {
      float *scores = tile.scores + query, *dscores = gradients.dscores + query;
      const Floats factor = hn::Div(splat(1), totals.at(query)), mean = hn::Mul(weighted.at(query), factor);
      for (int64_t key = block.first; key < block.end; ++key) {
        const Floats weight = hn::Mul(Whole::load(scores + key * tile_queries), factor);
        const Floats dscore = hn::Mul(weight, hn::Sub(Whole::load(dscores + key * tile_queries), mean));
        Whole::store(dropped(weight, key, query), scores + key * tile_queries);
        Whole::store(dscore, dscores + key * tile_queries);
      }
    }
    block.sum_over_queries(tile.scores, gradients.doutput, gradients.dvalues, gradients.accumulate);
    block.sum_over_queries(gradients.dscores, tile.queries, gradients.dkeys, gradients.accumulate);
    block.sum_over_keys(gradients.dscores, tile.keys, gradients.dqueries);
  });
}

void attend(const AttentionTile& tile, const DenseRows& output) {
  tile.visible.kept != nullptr ? attend_with<true>(tile, output) : attend_with<false>(tile, output);
}

void differentiate(const AttentionTile& tile, const TileGradients& gradients) {
  tile.visible.kept != nullptr ? differentiate_with<true>(tile, gradients) : differentiate_with<false>(tile, gradients);
}

HWY_FLATTEN void gather(const IndexedRows<const float>& source, float factor, const DenseRows& target) {
  const IndexedRows<const float> from = source;
  const DenseRows to = target;
  for (int64_t i = 0; i < from.count; ++i) {
    if (from.rows[i] < 0) {
      std::fill_n(to.row(i), to.stride, 0.0F);
      continue;
    }
    const float* row = from.data + from.rows[i] * from.stride;
    for_each_vector(to.columns, [&](int64_t column, auto access) HWY_ATTR {
      Whole::store(hn::Mul(access.load(row + column), splat(factor)), to.row(i) + column);
    });
  }
}

HWY_FLATTEN void scatter(const DenseRows& source, float factor, const IndexedRows<float>& target) {
  const DenseRows from = source;
  const IndexedRows<float> to = target;
  for (int64_t i = 0; i < to.count; ++i) {
    if (to.rows[i] < 0) continue;
    float* row = to.data + to.rows[i] * to.stride;
    for_each_vector(from.columns, [&](int64_t column, auto access) HWY_ATTR {
      access.store(hn::Mul(Whole::load(from.row(i) + column), splat(factor)), row + column);
    });
  }
}

const AttentionKernels* attention_kernels() {
  static constexpr AttentionKernels kernels{lanes, attend, differentiate, gather, scatter};
  return &kernels;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(attention_kernels);
const AttentionKernels& best_attention_kernels() { return *HWY_DYNAMIC_DISPATCH(attention_kernels)(); }

}  // namespace lamina::cpu
#endif
