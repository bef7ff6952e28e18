#pragma once

// What the planners of matrix products share.

#include <vector>

#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// Columns, cut into panels of nearly equal numbers of vectors.
struct Panels {
  Panels(int64_t all_columns, int64_t lanes, int64_t max_width)
      : columns(all_columns),
        width(even_piece(divide_up(all_columns, lanes), max_width / lanes) * lanes),
        count(divide_up(all_columns, width)),
        whole_vectors(all_columns % lanes == 0) {}

  int64_t columns_of(int64_t panel) const { return std::min(width, columns - panel * width); }

  /// Whether to copy panels out of a matrix with this row stride, before `rows` rows are multiplied with them. In place
  /// they fall on few cache sets, which matters once several tiles read them.
  bool worth_packing(int64_t stride, int64_t rows) const { return !whole_vectors || (stride > width && rows > 32); }

  int64_t columns, width, count;
  bool whole_vectors;
};

/// 0, stride, 2 * stride, …
inline std::vector<int64_t> multiples(int64_t count, int64_t stride) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

/// At least `floats`, as an odd number of cache lines: arrays that are so far apart fall on different cache sets.
inline int64_t odd_lines(int64_t floats) { return (divide_up(floats, 16) | 1) * 16; }

/// As `even_piece`, but a few pieces come as an even number, which more counts of threads can share out.
inline int64_t shareable_piece(int64_t count, int64_t limit) {
  const int64_t pieces = divide_up(count, std::max<int64_t>(limit, 1));
  return divide_up(count, pieces == 1 ? 1 : round_up(pieces, 2));
}

/// Estimates a product's cycles, at two vector multiply-adds a cycle, plus the stores.
inline int64_t product_cycles(const Gemm& gemm, int64_t rows, int64_t columns, int64_t depth) {
  return std::max<int64_t>(rows, 4) * divide_up(columns, gemm.lanes) * (depth + 8) / 2;
}

/// Into how many parts to cut each of `tasks` tasks, so that threads that finish early find more to do.
inline int64_t parts_per_task(int64_t tasks, int64_t cycles) {
  const int64_t workers = useful_workers(cycles);
  return workers == 1 ? 1 : divide_up(2 * workers, std::max<int64_t>(tasks, 1));
}

}  // namespace lamina::cpu
