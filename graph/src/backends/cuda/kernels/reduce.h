#pragma once

// Reductions in an order that follows from the shapes alone, without atomics.

#include "elementwise.h"

template <class T>
struct SumOf {
  using Item = T;
  static Item identity() { return 0; }
  static Item combine(Item a, Item b) { return op::add(a, b); }
};

template <class T>
struct MaxOf {
  using Item = T;
  static Item identity() { return op::lowest<T>(); }
  static Item combine(Item a, Item b) { return op::maximum(a, b); }
};

/// The first NaN, or else the first of the largest values.
template <class T>
struct ArgMaxOf {
  struct Item {
    T value;
    int index;
  };
  static Item identity() { return {op::lowest<T>(), 0x7FFFFFFF}; }
  static Item combine(Item a, Item b) {
    if (op::is_nan(a.value) != op::is_nan(b.value)) return op::is_nan(a.value) ? a : b;
    if (a.value > b.value || a.value < b.value) return a.value > b.value ? a : b;
    return a.index < b.index ? a : b;
  }
};

/// Gives each thread the total of its group: `lanes` threads, a power of two, that lie `stride` apart. All the block's
/// threads must call it.
template <class Reducer, unsigned threads, unsigned lanes, unsigned stride>
inline typename Reducer::Item across_lanes(typename Reducer::Item own) {
  if constexpr (lanes > 1) {
    __shared__ typename Reducer::Item items[threads];
    const unsigned lane = thread() / stride % lanes;
    items[thread()] = own;
    barrier();
    LAMINA_UNROLL
    for (unsigned half = lanes / 2; half > 0; half /= 2) {
      if (lane < half) items[thread()] = own = Reducer::combine(own, items[thread() + half * stride]);
      barrier();
    }
    own = items[thread() - lane * stride];
    barrier();
  }
  return own;
}

/// `kept` results of `reduced` terms each. A block takes `kept_lanes` results, and one of `splits` runs of their terms.
/// Neighbouring threads take whichever of the two lie next to each other in memory.
template <Uint64 kept_count, Uint64 reduced_count, unsigned kept_lane_count, unsigned reduced_lane_count,
          unsigned split_count, bool is_kept_fast>
struct Layout {
  static constexpr Uint64 kept = kept_count, reduced = reduced_count;
  static constexpr unsigned kept_lanes = kept_lane_count, reduced_lanes = reduced_lane_count, splits = split_count;
  static constexpr unsigned threads = kept_lanes * reduced_lanes, stride = is_kept_fast ? kept_lanes : 1;
  static constexpr Uint64 run = (reduced + splits * reduced_lanes - 1) / (splits * reduced_lanes) * reduced_lanes;

  static unsigned kept_lane() { return is_kept_fast ? thread() % kept_lanes : thread() / reduced_lanes; }
  static unsigned reduced_lane() { return thread() / stride % reduced_lanes; }
};

/// A `Part` has `Index`, `Reducer`, the `count` of its totals, `compute(p, kept, reduced)`, whose result has that many
/// `items`, `store(p, kept, reduced, values)` for what else it has computed, and `finish(p, kept, totals)`. If the
/// terms are split, the totals go to the slot `scratch` instead, and a second kernel reduces `Partials`.
template <class Part, class Layout, int scratch>
inline void reduce(Pointers p) {
  using Index = typename Part::Index;
  using Reducer = typename Part::Reducer;
  constexpr unsigned each = Layout::run >= 4 * Layout::reduced_lanes ? 4 : 1, step = Layout::reduced_lanes;
  constexpr auto kept_count = static_cast<Index>(Layout::kept), run = static_cast<Index>(Layout::run);
  const Index split = block() % Layout::splits;
  const Index kept = static_cast<Index>(block() / Layout::splits) * Layout::kept_lanes + Layout::kept_lane();
  const Index end = kept < kept_count ? smaller<Index>(Layout::reduced, (split + 1) * run) : 0;

  typename Reducer::Item totals[Part::count];
  for (auto& total : totals) total = Reducer::identity();
  for (Index first = split * run + Layout::reduced_lane(); first < end; first += each * step) {
    decltype(Part::compute(p, kept, first)) values[each];
    LAMINA_UNROLL
    for (unsigned n = 0; n < each; ++n) {
      if (first + n * step < end) values[n] = Part::compute(p, kept, first + n * step);
    }
    LAMINA_UNROLL
    for (unsigned n = 0; n < each; ++n) {
      if (first + n * step >= end) continue;
      Part::store(p, kept, first + n * step, values[n]);
      for (int i = 0; i < Part::count; ++i) totals[i] = Reducer::combine(totals[i], values[n].items[i]);
    }
  }
  LAMINA_UNROLL
  for (auto& total : totals) total = across_lanes<Reducer, Layout::threads, step, Layout::stride>(total);
  if (Layout::reduced_lane() != 0 || kept >= kept_count) return;
  if constexpr (Layout::splits == 1) {
    Part::finish(p, kept, totals);
  } else {
    for (int i = 0; i < Part::count; ++i)
      at<typename Reducer::Item>(p, scratch)[(i * kept_count + kept) * Layout::splits + split] = totals[i];
  }
}

template <class Part, class FirstLayout, int scratch>
struct Partials {
  using Index = typename Part::Index;
  using Reducer = typename Part::Reducer;
  using Item = typename Reducer::Item;
  static constexpr int count = Part::count;
  struct Values {
    Item items[count];
  };

  static Values compute(Pointers p, Index kept, Index split) {
    Values values;
    for (int i = 0; i < count; ++i)
      values.items[i] = at<Item>(p, scratch)[(i * FirstLayout::kept + kept) * FirstLayout::splits + split];
    return values;
  }
  static void store(Pointers /*p*/, Index /*kept*/, Index /*split*/, const Values& /*values*/) {}
  static void finish(Pointers p, Index kept, const Item* totals) { Part::finish(p, kept, totals); }
};
