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

/// The mean, and the squared distances from it, in one pass and without cancellation: Chan's way to join two samples.
struct MomentsOf {
  /// The mean is `pivot + offset`. The pivot is one of the terms, so the offset is exact even far from zero.
  struct Item {
    float count, pivot, offset, squares;
  };
  static Item identity() { return {0, 0, 0, 0}; }
  static Item combine(Item a, Item b) {
    const float count = a.count + b.count, pivot = a.count > 0 ? a.pivot : b.pivot;
    const float step = (b.pivot - pivot) + (b.offset - a.offset);
    const float move = step * (a.count > 0 ? rough_quotient(b.count, count) : 1);
    // The count comes first, so that an empty sample gives zero even where the step's square overflows.
    return {count, pivot, a.offset + move, op::multiply_add(a.count * move, step, a.squares + b.squares)};
  }
};

constexpr unsigned warp_threads = 32;

/// The total of those lanes that are in this thread's warp.
template <class Reducer, unsigned lanes, unsigned stride, unsigned width>
inline void across_warp(typename Reducer::Item (&own)[width]) {
  struct Items {
    typename Reducer::Item at[width];
  };
  LAMINA_UNROLL
  for (unsigned mask = stride; mask < smaller(lanes * stride, warp_threads); mask *= 2) {
    Items items;
    LAMINA_UNROLL
    for (unsigned n = 0; n < width; ++n) items.at[n] = own[n];
    items = shuffled(items, mask);
    LAMINA_UNROLL
    for (unsigned n = 0; n < width; ++n) own[n] = Reducer::combine(own[n], items.at[n]);
  }
}

/// Sums over groups of `lanes` threads, a power of two, that lie `stride` apart. Each thread has terms for `width`
/// totals, and gets the one that it asks for. All the block's threads must call it.
template <class Reducer, unsigned threads, unsigned lanes, unsigned stride, unsigned width>
inline typename Reducer::Item across_warps(const typename Reducer::Item (&own)[width], unsigned wanted) {
  // So many lanes have the same values after `across_warp`.
  constexpr unsigned alike = stride < warp_threads ? warp_threads / stride : 1, parts = lanes / alike;
  __shared__ typename Reducer::Item items[threads / alike * width];
  const unsigned lane = thread() / stride % lanes;
  const unsigned first = (thread() / (stride * lanes) * parts * stride + thread() % stride) * width;
  LAMINA_UNROLL
  for (unsigned n = 0; n < width; ++n) {
    if (lane % alike == 0) items[first + lane / alike * stride * width + n] = own[n];
  }
  barrier();
  typename Reducer::Item total = items[first + wanted];
  LAMINA_UNROLL
  for (unsigned part = 1; part < parts; ++part)
    total = Reducer::combine(total, items[first + part * stride * width + wanted]);
  barrier();
  return total;
}

/// Gives each thread the total of its group.
template <class Reducer, unsigned threads, unsigned lanes, unsigned stride>
inline typename Reducer::Item across_lanes(typename Reducer::Item own) {
  typename Reducer::Item items[] = {own};
  across_warp<Reducer, lanes, stride>(items);
  if constexpr (lanes > 1 && lanes * stride > warp_threads)
    return across_warps<Reducer, threads, lanes, stride>(items, 0);
  return items[0];
}

/// `kept` packs of `width` results, of `reduced` turns each. A block takes `kept_lanes` packs, and one of `splits` runs
/// of their turns. Neighbouring threads take whichever of the two lie next to each other in memory.
template <Uint64 kept_count, Uint64 reduced_count, unsigned kept_lane_count, unsigned reduced_lane_count,
          unsigned split_count, bool is_kept_fast, unsigned kept_width>
struct Layout {
  static constexpr Uint64 kept = kept_count, reduced = reduced_count;
  static constexpr unsigned kept_lanes = kept_lane_count, reduced_lanes = reduced_lane_count, splits = split_count;
  static constexpr unsigned width = kept_width;
  static constexpr unsigned threads = kept_lanes * reduced_lanes, stride = is_kept_fast ? kept_lanes : 1;
  static constexpr unsigned kept_blocks = (kept + kept_lanes - 1) / kept_lanes;
  static constexpr Uint64 turns = (reduced + splits * reduced_lanes - 1) / (splits * reduced_lanes);

  static unsigned kept_lane() { return is_kept_fast ? thread() % kept_lanes : thread() / reduced_lanes; }
  static unsigned reduced_lane() { return thread() / stride % reduced_lanes; }
  static unsigned split() { return block() / kept_blocks; }
  template <class Index>
  static Index own_pack() {
    return static_cast<Index>(block() % kept_blocks) * kept_lanes + kept_lane();
  }
};

/// Computes and stores this thread's turns, up to `most_each` at a time as in `for_each_element`. `visit(values,
/// count)` gets them, and how many are before the end.
template <class Part, class Layout, unsigned most_each, class Visit>
inline void for_each_turn(Pointers p, const Visit& visit) {
  using Index = typename Part::Index;
  constexpr unsigned each = Layout::turns >= most_each ? most_each : (Layout::turns > 1 ? 2 : 1);
  constexpr unsigned step = Layout::reduced_lanes;
  constexpr auto run = static_cast<Index>(Layout::turns * step), reduced = static_cast<Index>(Layout::reduced);
  constexpr bool is_whole = Layout::turns % each == 0 && reduced % (each * step) == 0;
  const auto kept = Layout::template own_pack<Index>();
  const Index end = kept < Layout::kept ? smaller<Index>(reduced, (Layout::split() + 1) * run) : 0;
  LAMINA_UNROLL_NEVER
  for (Index first = Layout::split() * run + Layout::reduced_lane(); first < end; first += each * step) {
    const unsigned count = is_whole ? each : smaller<Index>(each, (end - first + step - 1) / step);
    decltype(Part::compute(p, kept, first)) values[each];
    LAMINA_UNROLL
    for (unsigned n = 0; n < each; ++n) values[n] = Part::compute(p, kept, n < count ? first + n * step : first);
    LAMINA_UNROLL
    for (unsigned n = 0; n < each; ++n) {
      if (n < count) Part::store(p, kept, first + n * step, values[n]);
    }
    visit(values, count);
  }
}

/// A `Part` without totals, over the same turns as a reduction that the block has made.
template <class Part, class Layout, unsigned most_each>
inline void sweep(Pointers p) {
  for_each_turn<Part, Layout, most_each>(p, [](const auto& /*values*/, unsigned /*count*/) {});
}

/// The total of one item of `size` turns from `first` on, by halves.
template <class Reducer, unsigned size, class Values>
inline typename Reducer::Item total_of(const Values* values, unsigned first, unsigned count, unsigned item) {
  if constexpr (size == 1) {
    return first < count ? values[first].items[item] : Reducer::identity();
  } else {
    return Reducer::combine(total_of<Reducer, size / 2>(values, first, count, item),
                            total_of<Reducer, size - size / 2>(values, first + size / 2, count, item));
  }
}

/// A `Part` has `Index`, `Reducer`, the `count` of its totals, `compute(p, pack, turn)`, whose result has `width`
/// `items` for each, `store(p, pack, turn, values)` for what else it has computed, and `finish(p, kept, totals)`. If
/// the turns are split, the totals go to the slot `scratch` instead, and a second kernel reduces `Partials`.
template <class Part, class Layout, int scratch, unsigned most_each>
inline void reduce(Pointers p) {
  using Index = typename Part::Index;
  using Reducer = typename Part::Reducer;
  using Item = typename Reducer::Item;
  constexpr unsigned width = Layout::width, lanes = Layout::reduced_lanes;

  Item own[Part::count][width];
  LAMINA_UNROLL
  for (unsigned i = 0; i < Part::count * width; ++i) own[i / width][i % width] = Reducer::identity();
  for_each_turn<Part, Layout, most_each>(p, [&](const auto& values, unsigned count) {
    LAMINA_UNROLL
    for (unsigned i = 0; i < Part::count * width; ++i) {
      Item& total = own[i / width][i % width];
      total = Reducer::combine(total, total_of<Reducer, sizeof values / sizeof values[0]>(values, 0, count, i));
    }
  });

  const auto pack = Layout::template own_pack<Index>();
  const auto finish = [&](unsigned place, const Item* totals) {
    const Index kept = pack * width + place;
    if constexpr (Layout::splits == 1) {
      Part::finish(p, kept, totals);
    } else {
      for (unsigned i = 0; i < Part::count; ++i)
        at<Item>(p, scratch)[(i * (Layout::kept * width) + kept) * Layout::splits + Layout::split()] = totals[i];
    }
  };
  Item totals[Part::count];
  LAMINA_UNROLL
  for (auto& items : own) across_warp<Reducer, lanes, Layout::stride>(items);
  if constexpr (lanes > 1 && lanes * Layout::stride > warp_threads) {
    static_assert(lanes >= width, "each result needs a lane");
    LAMINA_UNROLL
    for (unsigned i = 0; i < Part::count; ++i)
      totals[i] = across_warps<Reducer, Layout::threads, lanes, Layout::stride>(own[i], Layout::reduced_lane() % width);
    if (Layout::reduced_lane() < width && pack < Layout::kept) finish(Layout::reduced_lane(), totals);
  } else if (Layout::reduced_lane() == 0 && pack < Layout::kept) {
    LAMINA_UNROLL
    for (unsigned place = 0; place < width; ++place) {
      for (unsigned i = 0; i < Part::count; ++i) totals[i] = own[i][place];
      finish(place, totals);
    }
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
      values.items[i] =
          at<Item>(p, scratch)[(i * (FirstLayout::kept * FirstLayout::width) + kept) * FirstLayout::splits + split];
    return values;
  }
  static void store(Pointers /*p*/, Index /*kept*/, Index /*split*/, const Values& /*values*/) {}
  static void finish(Pointers p, Index kept, const Item* totals) { Part::finish(p, kept, totals); }
};
