#pragma once

#include "prelude.h"

/// Turns 0 to `count`, of which this block takes its share. A `Part` has an `Index` type, `compute(p, i)`, which only
/// reads, and `store(p, i, values)`. A thread reads for all its turns first, so those reads overlap. A branch around
/// them would prevent that, so past the end it reads the last turn's values again. `is_whole` if no block gets there.
template <class Part, unsigned threads, unsigned each, bool is_whole>
inline void for_each_element(Pointers p, typename Part::Index own_block, typename Part::Index count) {
  const typename Part::Index first = own_block * (threads * each) + thread();
  if (!is_whole && first >= count) return;
  decltype(Part::compute(p, first)) values[each];
  LAMINA_UNROLL
  for (unsigned n = 0; n < each; ++n)
    values[n] = Part::compute(p, is_whole || n == 0 ? first + n * threads : smaller(first + n * threads, count - 1));
  LAMINA_UNROLL
  for (unsigned n = 0; n < each; ++n) {
    if (is_whole || first + n * threads < count) Part::store(p, first + n * threads, values[n]);
  }
}

/// The base of a `Part` that gives one value for each element.
template <class Shapes, int slot>
struct WritesTo {
  using Index = typename Shapes::Index;
  using T = typename Shapes::T;
  static void store(Pointers p, Index i, T value) { at<T>(p, slot)[i] = value; }
};
