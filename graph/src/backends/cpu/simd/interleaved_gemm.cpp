#include "backends/cpu/simd/interleaved_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/interleaved_gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

/// Takes a tile's sums through the epilogue. `Last` is the access to the last vector of a row.
template <int Rows, int Vectors, class Last>
HWY_INLINE void finish_sums(const GemmBlock& block, const int64_t* c_rows, Last last, Floats (&sums)[Rows][Vectors]) {
  const auto load = [&](const float* from, int vector) HWY_ATTR {
    return vector == Vectors - 1 ? last.load(from + vector * lanes) : Whole::load(from + vector * lanes);
  };
  const Epilogue& epilogue = block.epilogue;
  if (const float* bias = epilogue.bias; bias != nullptr) {
    for_each_in_tile<Rows, Vectors>(
        [&](int row, int vector) HWY_ATTR { sums[row][vector] = hn::Add(sums[row][vector], load(bias, vector)); });
  }
  if (const float* start = block.accumulate ? block.c : epilogue.addend; start != nullptr) {
    for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
      sums[row][vector] = hn::Add(sums[row][vector], load(start + c_rows[row], vector));
    });
  }
  if (epilogue.relu) {
    const Floats ceiling = splat(epilogue.ceiling);
    for_each_in_tile<Rows, Vectors>([&](int row, int vector)
                                        HWY_ATTR { sums[row][vector] = rectified(sums[row][vector], ceiling); });
  }
  if (const float* gate = epilogue.gate; gate != nullptr) {
    for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
      sums[row][vector] = relu_grad(load(gate + c_rows[row], vector), sums[row][vector]);
    });
  }
}

/// Fetches a tile's part of the result, and of what is laid out like it.
template <int Rows, int Vectors>
HWY_INLINE void fetch_results(const GemmBlock& block, const int64_t* c_rows) {
  const auto fetch = [&](const float* array) HWY_ATTR {
    for_each_in_tile<Rows, (Vectors + 1) / 2>(
        [&](int row, int line) HWY_ATTR { __builtin_prefetch(array + c_rows[row] + line * line_floats); });
  };
  for_each_in_tile<Rows, (Vectors + 1) / 2>(
      [&](int row, int line) HWY_ATTR { prefetch_for_writing(block.c + line * line_floats, c_rows[row]); });
  if (block.epilogue.addend != nullptr && block.epilogue.addend != block.c) fetch(block.epilogue.addend);
  if (block.epilogue.gate != nullptr) fetch(block.epilogue.gate);
}

template <int Vectors, class Last>
HWY_INLINE void store_row(const Floats (&sums)[Vectors], Last last, float* to) {
  LAMINA_UNROLL
  for (int vector = 0; vector < Vectors - 1; ++vector) Whole::store(sums[vector], to + vector * lanes);
  last.store(sums[Vectors - 1], to + (Vectors - 1) * lanes);
}

/// The first step of the tile from row `first`. With `Stores`, it stores the tile before.
template <bool Stores, int Rows, int Vectors, class Last>
HWY_INLINE void start_sums(const GemmBlock& block, int64_t first, Last last, int64_t (&a_rows)[Rows],
                           Floats (&sums)[Rows][Vectors]) {
  const float *a = opaque(block.a + block.a_segments[0]), *b = opaque(block.b);
  float* const c = block.c;
  const int64_t *a_table = block.a_rows + first, *c_table = block.c_rows + first;
  Floats b_row[Vectors];
  LAMINA_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) b_row[vector] = Whole::load(b + vector * lanes);
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    if constexpr (Stores) store_row(sums[row], last, c + c_table[row - Rows]);
    a_rows[row] = opaque(a_table[row]);
    const Floats factor = splat(a[a_rows[row]]);
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = hn::Mul(factor, b_row[vector]);
  }
}

/// The tiles from row `first` up to `end`.
template <int Rows, int Vectors, bool IsWhole>
HWY_FLATTEN void multiply_tiles(const GemmBlock& block, int64_t first, int64_t end) {
  const auto last = [&] {
    if constexpr (IsWhole)
      return Whole{};
    else
      return Part{block.columns % lanes};
  }();
  const int64_t a_step = block.a_step, b_stride = block.b_stride;
  // About as many lines as arrive from memory during a tile, and no more than the processor can wait for at once.
  const int64_t lines =
      block.upcoming == nullptr ? 0 : std::min<int64_t>(std::ssize(block.a_segments) * block.depth / 4 + 2, 24);
  int64_t a_rows[Rows];
  Floats sums[Rows][Vectors];
  start_sums<false>(block, first, last, a_rows, sums);
  while (true) {
    if (first + 3 * Rows <= block.rows) fetch_results<Rows, Vectors>(block, block.c_rows + first + 2 * Rows);
    if (lines != 0) block.upcoming->fetch(lines);
    const int64_t* segment = block.a_segments.data();
    const float *a = block.a + *segment + a_step, *b = block.b + b_stride, *b_end = block.b;
    while (true) {
      for (b_end += block.depth * b_stride; b != b_end; a += a_step, b += b_stride) {
        for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
          sums[row][vector] = hn::MulAdd(splat(a[a_rows[row]]), Whole::load(b + vector * lanes), sums[row][vector]);
        });
      }
      if (++segment == block.a_segments.data() + block.a_segments.size()) break;
      a = block.a + *segment;
    }
    finish_sums(block, block.c_rows + first, last, sums);
    if (first += Rows; first == end) break;
    start_sums<true>(block, first, last, a_rows, sums);
  }
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) store_row(sums[row], last, block.c + block.c_rows[first - Rows + row]);
}

template <int Vectors, bool IsWhole, int... RowsLessOne>
void multiply_rows(const GemmBlock& block, std::integer_sequence<int, RowsLessOne...> /*heights*/) {
  static constexpr std::array tiles{&multiply_tiles<RowsLessOne + 1, Vectors, IsWhole>...};
  const Heights<tiles.size()> heights(block.rows);
  tiles[heights.height - 1](block, 0, heights.border);
  if (heights.border < block.rows) tiles[heights.height - 2](block, heights.border, block.rows);
}

template <int Vectors>
void multiply_vectors(const GemmBlock& block) {
  constexpr auto heights = std::make_integer_sequence<int, 12 / Vectors>();
  block.columns % lanes == 0 ? multiply_rows<Vectors, true>(block, heights)
                             : multiply_rows<Vectors, false>(block, heights);
}

void multiply(const GemmBlock& block) {
  if (block.rows == 0) return;
  if (!block.a_segments.empty() && block.columns > lanes)
    return block.columns <= 2 * lanes ? multiply_vectors<2>(block) : multiply_vectors<3>(block);
  // A tile of one vector is bound by its loads, and one without steps by its stores.
  const Gemm& gemm = best_gemm();
  for (int64_t column = 0; column < block.columns; column += gemm.panel_width) {
    GemmBlock part = block;
    part.columns = std::min(gemm.panel_width, block.columns - column);
    part.c += column;
    part.epilogue = block.epilogue.at(column, column);
    gemm.multiply(part);
  }
}

const InterleavedGemm* target_interleaved_gemm() {
  static constexpr InterleavedGemm gemm{3 * lanes, multiply};
  return &gemm;
}

#else

const InterleavedGemm* target_interleaved_gemm() { return nullptr; }

#endif

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_interleaved_gemm);
const InterleavedGemm* best_interleaved_gemm() { return HWY_DYNAMIC_DISPATCH(target_interleaved_gemm)(); }

}  // namespace lamina::cpu
#endif
