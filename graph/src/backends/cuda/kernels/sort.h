#pragma once

// Sorts the indices of a scatter_add. A key has an index above its position, so no two keys are equal, and equal
// indices keep their order. Blocks sort a tile each, and then many sorted runs are merged in one launch.

#include "prelude.h"

constexpr Uint64 no_key = ~Uint64{0};
inline unsigned row_of_key(Uint64 key) { return static_cast<unsigned>(key >> 32); }
inline unsigned position_of_key(Uint64 key) { return static_cast<unsigned>(key); }

/// Makes the keys of this block's tile, which has two for each thread, and sorts them with a bitonic network.
template <class Shapes, unsigned threads>
inline void sort_tile(const int* indices, Uint64* sorted, Uint64* fault) {
  using Index = typename Shapes::Index;
  constexpr unsigned tile = 2 * threads;
  __shared__ Uint64 keys[tile];
  const Index first = static_cast<Index>(block()) * tile + thread();
  int given[2];
  LAMINA_UNROLL
  for (unsigned n = 0; n < 2; ++n) given[n] = indices[smaller<Index>(first + n * threads, Shapes::indices - 1)];
  LAMINA_UNROLL
  for (unsigned n = 0; n < 2; ++n) {
    const Index i = first + n * threads;
    keys[thread() + n * threads] =
        i < Shapes::indices ? Uint64{checked(given[n], Shapes::rows, i, fault)} << 32 | i : no_key;
  }
  barrier();
  LAMINA_UNROLL
  for (unsigned size = 2; size <= tile; size *= 2) {
    LAMINA_UNROLL
    for (unsigned stride = size / 2; stride > 0; stride /= 2) {
      const unsigned low = 2 * thread() - (thread() & (stride - 1));
      const Uint64 a = keys[low], b = keys[low + stride];
      if ((a > b) == ((low & size) == 0)) {
        keys[low] = b;
        keys[low + stride] = a;
      }
      barrier();
    }
  }
  LAMINA_UNROLL
  for (unsigned n = 0; n < 2; ++n) {
    if (first + n * threads < Shapes::indices) sorted[first + n * threads] = keys[thread() + n * threads];
  }
}

/// Merges each `ways` sorted runs of `length` keys, a power of two. A thread takes one key, whose place is the number
/// of smaller keys in those runs. Its binary searches advance together, so their loads overlap.
template <class Shapes, unsigned threads, Uint64 length, unsigned ways>
inline void merge_runs(const Uint64* from, Uint64* to) {
  using Index = typename Shapes::Index;
  const Index i = static_cast<Index>(block()) * threads + thread();
  if (i >= Shapes::indices) return;
  const Uint64 key = from[i];
  const auto first = static_cast<Index>(i / (length * ways) * (length * ways));
  // In each run, all keys before this position are smaller.
  Index ends[ways];
  LAMINA_UNROLL
  for (unsigned way = 0; way < ways; ++way) ends[way] = first + way * static_cast<Index>(length);
  // The steps halve, and the step of 1 comes twice, since they must add up to the length.
  for (Index left = length; left > 0; left /= 2) {
    const Index step = (left + 1) / 2;
    Uint64 probes[ways];
    LAMINA_UNROLL
    for (unsigned way = 0; way < ways; ++way) probes[way] = from[smaller<Index>(ends[way] + step, Shapes::indices) - 1];
    LAMINA_UNROLL
    for (unsigned way = 0; way < ways; ++way)
      ends[way] += probes[way] < key && ends[way] + step <= Shapes::indices ? step : 0;
  }
  Index place = first;
  LAMINA_UNROLL
  for (unsigned way = 0; way < ways; ++way) place += ends[way] - (first + way * static_cast<Index>(length));
  to[place] = key;
}
