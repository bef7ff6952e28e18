#pragma once

// scatter_add without atomics, so that the order of each sum follows from the shapes and the indices alone.
// `Shapes` has the number of `indices`, and the `rows` and the `width` of the table.

#include "sort.h"

/// Zeros the share of `count` elements that falls to one block.
template <unsigned threads, unsigned each, class T, class Index>
inline void clear_share(T* values, Index count, Index own_block) {
  LAMINA_UNROLL
  for (unsigned n = 0; n < each; ++n) {
    const Index i = (own_block * each + n) * threads + thread();
    if (i < count) values[i] = 0;
  }
}

/// For few rows, which need no sort. A block takes some `columns` of a stretch of the terms, and each of its threads
/// adds `terms` of one column to bins of its own. `totals` gets one table for each stretch.
template <class Shapes, unsigned threads, unsigned columns, unsigned copies, Uint64 terms>
inline void sum_into_bins(const typename Shapes::T* values, const int* indices, typename Shapes::T* totals,
                          Uint64* fault) {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  constexpr unsigned owners = copies * columns, batch = smaller<Uint64>(terms, 16);
  constexpr Index strips = (Shapes::width + columns - 1) / columns;
  static_assert(terms % batch == 0 && owners <= threads);
  __shared__ T bins[Shapes::rows * owners];
  for (unsigned i = thread(); i < Shapes::rows * owners; i += threads) bins[i] = 0;
  barrier();

  const Index stretch = block() / strips, first_column = block() % strips * columns;
  const Index column = first_column + thread() % columns;
  if (thread() < owners && column < Shapes::width) {
    for (Index term = 0; term < terms; term += batch) {
      const Index first = (stretch * static_cast<Index>(terms) + term) * copies + thread() / columns;
      int rows[batch];
      T loaded[batch];
      LAMINA_UNROLL
      for (unsigned n = 0; n < batch; ++n) {
        const Index i = smaller<Index>(first + n * copies, Shapes::indices - 1);
        rows[n] = indices[i];
        loaded[n] = values[i * Shapes::width + column];
      }
      LAMINA_UNROLL
      for (unsigned n = 0; n < batch; ++n) {
        const Index i = first + n * copies;
        if (i < Shapes::indices) bins[checked(rows[n], Shapes::rows, i, fault) * owners + thread()] += loaded[n];
      }
    }
  }
  barrier();

  for (unsigned bin = thread(); bin < Shapes::rows * columns; bin += threads) {
    const unsigned row = bin / columns, offset = bin % columns;
    T sum = 0;
    // Each row starts at another copy, or all threads would read from one bank.
    LAMINA_UNROLL_BY_16
    for (unsigned copy = 0; copy < copies; ++copy) sum += bins[row * owners + (copy + row) % copies * columns + offset];
    if (first_column + offset < Shapes::width)
      totals[(stretch * Shapes::rows + row) * Shapes::width + first_column + offset] = sum;
  }
}

/// Adds up `count` tables. A block takes some `elements`, with several `lanes` for each.
template <class Shapes, unsigned elements, unsigned lanes, unsigned count>
inline void sum_tables(const typename Shapes::T* tables, typename Shapes::T* total) {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  constexpr Index size = Shapes::rows * Shapes::width;
  __shared__ T sums[lanes * elements];
  const Index i = static_cast<Index>(block()) * elements + thread() % elements;
  T sum = 0;
  LAMINA_UNROLL_BY_16
  for (unsigned first = 0; first < count; first += lanes) {
    const unsigned table = first + thread() / elements;
    const T term = tables[smaller(table, count - 1) * size + smaller<Index>(i, size - 1)];
    sum += table < count ? term : 0;
  }
  sums[thread()] = sum;
  barrier();
  if (thread() >= elements || i >= size) return;
  LAMINA_UNROLL
  for (unsigned lane = 1; lane < lanes; ++lane) sum += sums[lane * elements + thread()];
  total[i] = sum;
}

/// For many rows. The sorted keys are cut into pieces of one `length`, so a common index is as quick as any other. A
/// run of equal indices has its sum with the piece in which it starts. What a later piece has of it is that piece's
/// head, and the heads are then added to the sums.
///
/// Without `is_compact`, `sums` is the table. With it, `places` says which row of `sums` each row of the table is, and
/// row 0 is zeros. The table, or `places`, starts as zeros.
template <class Shapes, unsigned threads, unsigned length, bool is_compact>
struct SortedSums {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  const Uint64* keys;
  T *sums, *heads;
  int* places;

  /// A thread takes one column of one piece.
  void sum_pieces(const T* values) const {
    const Index i = static_cast<Index>(block()) * threads + thread();
    const Index first = i / Shapes::width * length, column = i % Shapes::width;
    if (first >= Shapes::indices) return;
    unsigned rows[length];
    T terms[length];
    LAMINA_UNROLL
    for (unsigned n = 0; n < length; ++n) {
      const Uint64 key = keys[smaller<Index>(first + n, Shapes::indices - 1)];
      rows[n] = row_of_key(key);
      terms[n] = values[position_of_key(key) * Shapes::width + column];
    }
    const bool has_head = first > 0 && row_at(first - 1) == rows[0];
    if (is_compact && first == 0) sums[column] = 0;

    T sum = 0;
    Index start = first;
    LAMINA_UNROLL
    for (unsigned n = 0; n < length; ++n) {
      // Past the end, the last key repeats.
      sum += first + n < Shapes::indices ? terms[n] : 0;
      if (n + 1 < length && rows[(n + 1) % length] == rows[n]) continue;
      const bool is_head = has_head && start == first;
      const Index place = is_compact ? start + 1 : rows[n];
      *(is_head ? heads + i : sums + (place * Shapes::width + column)) = sum;
      if (is_compact && !is_head && column == 0) places[rows[n]] = static_cast<int>(place);
      sum = 0;
      start = first + n + 1;
    }
  }

  /// Joins each `ways` pieces of `span` keys to one. A run's first piece with a head adds up all the run's heads there.
  template <Uint64 span, unsigned ways>
  void join_pieces() const {
    constexpr auto pieces = static_cast<Index>((Shapes::indices + span - 1) / span);
    constexpr auto stride = static_cast<Index>(span / length * Shapes::width);
    const Index i = static_cast<Index>(block()) * threads + thread();
    const Index piece = i / Shapes::width + 1, column = i % Shapes::width;
    if (piece >= pieces) return;
    const Index first = piece * static_cast<Index>(span);
    const unsigned row = row_at(first);
    const bool has_head = row_at(first - 1) == row, follows_head = piece > 1 && row_at(first - span - 1) == row;
    const bool stays_head = piece % ways == 0;
    if (!has_head || (follows_head && !stays_head)) return;

    // With the run's end known, the loads below need not wait for each other.
    const Index limit = smaller<Index>(pieces, piece - piece % ways + ways);
    Index end = piece + 1;
    if (end < limit && row_at(end * span) == row) {
      for (Index step = ways / 2; step > 0; step /= 2)
        end += end + step <= limit && row_at((end + step - 1) * span) == row ? step : 0;
    }
    T sum = 0;
    LAMINA_UNROLL_BY_16
    for (Index n = piece; n < end; ++n) sum += heads[n * stride + column];
    if (stays_head) {
      heads[piece * stride + column] = sum;
    } else {
      sums[(is_compact ? static_cast<unsigned>(places[row]) : row) * Shapes::width + column] += sum;
    }
  }

  unsigned row_at(Index position) const { return row_of_key(keys[position]); }
};

/// (table, indices, rows) -> the table, which is in the output already, with those rows.
template <class Shapes, unsigned threads>
inline void set_rows(const int* indices, const typename Shapes::T* rows, typename Shapes::T* table, Uint64* fault) {
  using Index = typename Shapes::Index;
  const Index i = static_cast<Index>(block()) * threads + thread(), position = i / Shapes::width;
  if (position >= Shapes::indices) return;
  const typename Shapes::T value = rows[i];
  table[checked(indices[position], Shapes::rows, position, fault) * Shapes::width + i % Shapes::width] = value;
}
