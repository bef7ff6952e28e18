#pragma once

// scatter_add without atomics: (rows, indices) -> sums. The scratch memory holds a key for each index, with the index
// above its position. Once a bitonic network has sorted them, each run of equal indices is summed in its own order.

#include "loop.h"

constexpr int keys_slot = 3;
constexpr Uint64 no_key = ~Uint64{0};

template <class Shapes>
struct MakeKeys {
  using Index = typename Shapes::Index;
  static Uint64 compute(Pointers p, Index i) {
    if (i >= Shapes::indices) return no_key;
    return Uint64{checked(at<int>(p, 1)[i], Shapes::rows, i, at<Uint64>(p, 4))} << 32 | i;
  }
  static void store(Pointers p, Index i, Uint64 key) { at<Uint64>(p, keys_slot)[i] = key; }
};

/// Orders one of the pairs that lie `stride` apart. `offset` is the place of `keys` among all.
inline void order_pair(Uint64* keys, unsigned pair, unsigned offset, Uint64 size, unsigned stride) {
  const unsigned low = 2 * pair - (pair & (stride - 1));
  const Uint64 a = keys[low], b = keys[low + stride];
  if ((a > b) != (((offset + low) & size) == 0)) return;
  keys[low] = b;
  keys[low + stride] = a;
}

/// The steps that stay inside a tile, for runs of the sizes from one number to the next.
template <unsigned threads>
inline void sort_in_tiles(Pointers p) {
  constexpr unsigned tile = 2 * threads;
  __shared__ Uint64 keys[tile];
  Uint64* all = at<Uint64>(p, keys_slot) + block() * tile;
  for (unsigned i = thread(); i < tile; i += threads) keys[i] = all[i];
  barrier();
  for (Uint64 size = number(p, 4); size <= number(p, 5); size *= 2) {
    for (unsigned stride = smaller<Uint64>(size, tile) / 2; stride > 0; stride /= 2) {
      order_pair(keys, thread(), block() * tile, size, stride);
      barrier();
    }
  }
  for (unsigned i = thread(); i < tile; i += threads) all[i] = keys[i];
}

/// One step of the sort, for a size and a stride.
template <unsigned threads>
inline void sort_across_tiles(Pointers p) {
  order_pair(at<Uint64>(p, keys_slot), block() * threads + thread(), 0, number(p, 4), number(p, 5));
}

template <class Shapes>
struct SumRuns {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  struct Values {
    T sum;
    T* target;
  };

  static Values compute(Pointers p, Index i) {
    const Uint64* keys = at<Uint64>(p, keys_slot);
    const Index first = i / Shapes::width, column = i % Shapes::width, row = keys[first] >> 32;
    if (first > 0 && keys[first - 1] >> 32 == row) return {0, nullptr};
    // With the run's end known, the loads below need not wait for each other.
    Index end = first + 1;
    for (Index jump = 1; jump > 0;) {
      const bool is_inside = end + jump <= Shapes::indices && keys[end + jump - 1] >> 32 == row;
      end += is_inside ? jump : 0;
      jump = is_inside ? 2 * jump : jump / 2;
    }
    T sum = 0;
    for (Index n = first; n < end; ++n)
      sum += at<T>(p, 0)[static_cast<unsigned>(keys[n]) * static_cast<Index>(Shapes::width) + column];
    return {sum, at<T>(p, 2) + (row * Shapes::width + column)};
  }
  static void store(Pointers /*p*/, Index /*i*/, Values values) {
    if (values.target != nullptr) *values.target = values.sum;
  }
};
