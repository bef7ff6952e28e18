// AVX2 multiplies 32 bytes at once, but only into 16-bit sums of two, and widening those costs as much again. So this
// method adds up a whole run, or half of one, in 16 bits, wherever it can prove that the sums fit:
//
// - A lane's sum is at most the product of the lengths of its row's and its column's values (Cauchy-Schwarz). Packing
//   notes the largest of these lengths for each run of a tile and of a panel, as its *size*.
// - The panels' offset is taken off modulo 2^16, so it does not count.
// - The multiplication itself saturates if two neighbours in a row add up to more than 128. Packing *spills* the larger
//   of them, which is then multiplied by itself.
//
// The values of real layers have a deviation of 10 to 40, and nearly always pass. Others are widened at each step.

#include "backends/cpu/int8/gemm.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#define LAMINA_AVX2 __attribute__((target("avx2")))
#define LAMINA_AVX2_INLINE __attribute__((target("avx2"), always_inline)) inline
#define LAMINA_UNROLLED _Pragma("GCC unroll 8")

namespace lamina::cpu::int8 {
namespace {

/// The place of a whole run in RunSizes and among the offsets, after its two halves.
constexpr int whole_run = 2;
constexpr int half_steps = run_steps / 2;
/// A size is more than an eighth of a sum of squares, in which -128 counts as 128 · 127.
constexpr uint64_t most_size_product = uint64_t{32767} * 32767 / 64 * 127 / 128;
/// No panel's size is 0, so a run of this size is always widened at each step.
constexpr uint32_t unsafe_size = most_size_product + 1;

LAMINA_AVX2_INLINE __m256i load(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
LAMINA_AVX2_INLINE void store(__m256i values, void* to) { _mm256_storeu_si256(static_cast<__m256i*>(to), values); }
LAMINA_AVX2_INLINE __m256i broadcast(const void* from) {
  int32_t value = 0;
  std::memcpy(&value, from, sizeof(value));
  return _mm256_set1_epi32(value);
}
LAMINA_AVX2_INLINE __m256i widened_pairs(__m256i pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }
LAMINA_AVX2_INLINE __m256i without_offset(__m256i columns) { return _mm256_xor_si256(columns, _mm256_set1_epi8(-128)); }
LAMINA_AVX2_INLINE __m128i low_half(__m256i values) { return _mm256_castsi256_si128(values); }
LAMINA_AVX2_INLINE __m128i high_half(__m256i values) { return _mm256_extracti128_si256(values, 1); }

/// An eighth of each pair's sum of squares, rounded down. `size_from` makes up for that.
LAMINA_AVX2_INLINE __m256i pair_sizes(__m256i values) {
  const __m256i magnitudes = _mm256_abs_epi8(values);
  return _mm256_srli_epi16(_mm256_maddubs_epi16(magnitudes, _mm256_min_epu8(magnitudes, _mm256_set1_epi8(127))), 3);
}
LAMINA_AVX2_INLINE uint32_t size_from(__m128i lanes) {
  const __m128i least = _mm_minpos_epu16(_mm_xor_si128(lanes, _mm_set1_epi16(-1)));
  return 65535 - (_mm_cvtsi128_si32(least) & 65535) + run_steps;
}
LAMINA_AVX2_INLINE uint32_t size_from(__m256i left, __m256i right) {
  const __m256i larger = _mm256_max_epu16(left, right);
  return size_from(_mm_max_epu16(low_half(larger), high_half(larger)));
}

LAMINA_AVX2 void prepare_panel(const Columns& panel) {
  const std::byte* step = panel.first;
  for (int64_t run = 0; run < panel.runs; ++run) {
    __m256i sums[2][2] = {};
    LAMINA_UNROLLED
    for (int i = 0; i < run_steps; ++i, step += Columns::step_bytes) {
      __m256i(&half)[2] = sums[i / half_steps];
      half[0] = _mm256_add_epi16(half[0], pair_sizes(without_offset(load(step))));
      half[1] = _mm256_add_epi16(half[1], pair_sizes(without_offset(load(step + 32))));
    }
    panel.sizes()[run] = {
        {size_from(sums[0][0], sums[0][1]), size_from(sums[1][0], sums[1][1]),
         size_from(_mm256_add_epi16(sums[0][0], sums[1][0]), _mm256_add_epi16(sums[0][1], sums[1][1]))}};
  }
}

LAMINA_AVX2_INLINE __m256i folded(__m256i x, __m256i y) {
  return _mm256_add_epi16(_mm256_unpacklo_epi32(x, y), _mm256_unpackhi_epi32(x, y));
}
/// In each half, lanes 2i and 2i + 1 get the sums of row i's even and odd lanes.
LAMINA_AVX2_INLINE __m256i sums_of_rows(const __m256i (&rows)[tile_rows]) {
  return folded(folded(rows[0], rows[2]), folded(rows[1], rows[3]));
}

LAMINA_AVX2_INLINE __m256i pair_sums(const int8_t* row) { return _mm256_maddubs_epi16(_mm256_set1_epi8(1), load(row)); }
/// Has two bits for each pair.
LAMINA_AVX2_INLINE uint32_t saturating_pairs(__m256i sums) {
  return _mm256_movemask_epi8(_mm256_cmpgt_epi16(_mm256_abs_epi16(sums), _mm256_set1_epi16(128)));
}

/// Gives false, and changes nothing, if the run has too many pairs to spill.
LAMINA_AVX2_INLINE bool spill_large_pairs(const Tiles& tile, int64_t index) {
  TileRun& run = *tile.run(index);
  uint32_t pairs[tile_rows];
  LAMINA_UNROLLED
  for (int row = 0; row < tile_rows; ++row) pairs[row] = saturating_pairs(pair_sums(run.values[row])) & 0x55555555;
  const uint64_t upper = pairs[0] | uint64_t{pairs[1]} << 32, lower = pairs[2] | uint64_t{pairs[3]} << 32;
  // The odd bits take the last two rows, so that one loop finds all.
  uint64_t all = upper | lower << 1;
  if (__builtin_popcountll(all) > most_spills_per_run) return false;
  TileHead& head = tile.head();
  for (; all != 0; all &= all - 1) {
    const int bit = __builtin_ctzll(all), row = bit % 2 * 2 + bit / 32, pair = bit & 30;
    int8_t* const values = run.values[row];
    const int place = pair + static_cast<int>(std::abs(values[pair]) < std::abs(values[pair + 1]));
    tile.spills()[head.spills++] = {uint32_t{static_cast<uint8_t>(values[place])} << (place % step_depth * 8),
                                    static_cast<uint16_t>(index * run_steps + place / step_depth),
                                    static_cast<uint16_t>(row)};
    head.starts[row] -= 128 * values[place];
    values[place] = 0;
  }
  return true;
}

LAMINA_AVX2 void prepare_tile(const Tiles& tile) {
  tile.head() = {};
  // Which runs have a large pair cannot be foreseen, so they are listed without a branch, some at a time.
  constexpr int64_t listed = 64;
  for (int64_t first = 0; first < tile.runs; first += listed) {
    uint64_t to_spill = 0;
    for (int64_t index = first; index < std::min(first + listed, tile.runs); ++index) {
      TileRun& run = *tile.run(index);
      __m256i largest = _mm256_setzero_si256();
      LAMINA_UNROLLED
      for (const int8_t* row : run.values) largest = _mm256_max_epi16(largest, _mm256_abs_epi16(pair_sums(row)));
      to_spill |= uint64_t{saturating_pairs(largest) != 0} << (index - first);
      run.sizes.of[0] = 0;
    }
    for (; to_spill != 0; to_spill &= to_spill - 1) {
      const int64_t index = first + __builtin_ctzll(to_spill);
      if (!spill_large_pairs(tile, index)) tile.run(index)->sizes.of[0] = unsafe_size;
    }
  }
  for (int64_t index = 0; index < tile.runs; ++index) {
    TileRun& run = *tile.run(index);
    __m256i sums[tile_rows], squares[tile_rows];
    LAMINA_UNROLLED
    for (int row = 0; row < tile_rows; ++row) {
      sums[row] = pair_sums(run.values[row]);
      squares[row] = pair_sizes(load(run.values[row]));
    }
    const __m256i offsets = _mm256_mullo_epi16(sums_of_rows(sums), _mm256_set1_epi16(-128));
    store(offsets, run.offsets);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(run.offsets[whole_run]),
                     _mm_add_epi16(low_half(offsets), high_half(offsets)));
    const __m256i sizes = sums_of_rows(squares);
    const uint32_t least = run.sizes.of[0];
    run.sizes = {{least + size_from(low_half(sizes)), least + size_from(high_half(sizes)),
                  least + size_from(_mm_add_epi16(low_half(sizes), high_half(sizes)))}};
  }
}

/// Adds a row's 16-bit sums to its int32 sums.
LAMINA_AVX2_INLINE void add_widened(__m256i left, __m256i right, int32_t* sums) {
  store(_mm256_add_epi32(load(sums), widened_pairs(left)), sums);
  store(_mm256_add_epi32(load(sums + 8), widened_pairs(right)), sums + 8);
}

/// Multiplies steps whose sums fit 16 bits. A *turn* is one row's part of a step. The assembly keeps the compiler from
/// reordering the additions, which would run out of registers.
template <int Steps>
LAMINA_AVX2_INLINE void add_narrow_steps(const TileRun& run, int first, const uint32_t* offsets,
                                         const std::byte* columns, int32_t* sums) {
  // An addition that comes right after its product often takes a multiplier's port. This lag measured 3% faster.
  constexpr int turns = Steps * tile_rows, lag = 3;
  __m256i narrow[tile_rows][2], products[turns][2], left = {}, right = {};
#pragma GCC unroll 64
  for (int turn = 0; turn < turns + lag; ++turn) {
    if (const int done = turn - lag, row = done % tile_rows; done >= 0) {
      if (done < tile_rows) narrow[row][0] = narrow[row][1] = broadcast(offsets + row);
      asm volatile("vpaddw %2, %4, %0\n vpaddw %3, %5, %1"
                   : "=&x"(narrow[row][0]), "=x"(narrow[row][1])
                   : "x"(narrow[row][0]), "x"(narrow[row][1]), "0"(products[done][0]), "x"(products[done][1]));
      if (done >= turns - tile_rows) add_widened(narrow[row][0], narrow[row][1], sums + row * group_width);
    }
    if (turn >= turns) continue;
    const int step = first + turn / tile_rows, row = turn % tile_rows;
    if (row == 0) {
      left = load(columns + step * Columns::step_bytes);
      right = load(columns + step * Columns::step_bytes + 32);
    }
    products[turn][1] = broadcast(run.values[row] + step * step_depth);
    asm volatile("vpmaddubsw %1, %2, %0\n vpmaddubsw %1, %3, %1"
                 : "=&x"(products[turn][0]), "+x"(products[turn][1])
                 : "x"(left), "x"(right));
  }
}

/// Multiplies half a run of any values. With the columns' signs moved to the rows, no pair saturates.
LAMINA_AVX2 __attribute__((noinline)) void add_wide_steps(const TileRun& run, int first, const std::byte* columns,
                                                          int32_t* sums) {
  for (int side = 0; side < 2; ++side, sums += 8) {
    __m256i wide[tile_rows];
    LAMINA_UNROLLED
    for (int row = 0; row < tile_rows; ++row) wide[row] = load(sums + row * group_width);
    LAMINA_UNROLLED
    for (int i = 0; i < half_steps; ++i) {
      const __m256i values = without_offset(load(columns + (first + i) * Columns::step_bytes + side * 32));
      LAMINA_UNROLLED
      for (int row = 0; row < tile_rows; ++row) {
        const __m256i moved = _mm256_sign_epi8(broadcast(run.values[row] + (first + i) * step_depth), values);
        wide[row] = _mm256_add_epi32(wide[row], widened_pairs(_mm256_maddubs_epi16(_mm256_abs_epi8(values), moved)));
      }
    }
    LAMINA_UNROLLED
    for (int row = 0; row < tile_rows; ++row) store(wide[row], sums + row * group_width);
  }
}

/// Starts a tile's sums with a whole group, and adds its spills.
LAMINA_AVX2_INLINE void start_sums(const Tiles tile, const Columns group, int32_t* sums) {
  const TileHead& head = tile.head();
  for (int row = 0; row < tile_rows; ++row) {
    const __m256i start = broadcast(head.starts + row);
    LAMINA_UNROLLED
    for (int column = 0; column < group_width; column += 8) store(start, sums + row * group_width + column);
  }
  const int64_t panel_bytes = group.panel_bytes();
  for (const Spill *spill = tile.spills(), *end = spill + head.spills; spill != end; ++spill) {
    const std::byte* step = group.first + spill->step * Columns::step_bytes;
    int32_t* const row = sums + spill->row * group_width;
    const __m256i values = broadcast(&spill->values);
    LAMINA_UNROLLED
    for (int panel = 0; panel < group_panels; ++panel, step += panel_bytes) {
      add_widened(_mm256_maddubs_epi16(load(step), values), _mm256_maddubs_epi16(load(step + 32), values),
                  row + panel * panel_width);
    }
  }
}

/// Each run fetches a cache line from `ahead` on.
LAMINA_AVX2_INLINE void add_runs(const Tiles tile, const Columns panel, uintptr_t ahead, int32_t* sums) {
  const std::byte* columns = panel.first;
  const RunSizes* sizes = panel.sizes();
  for (const TileRun *run = tile.run(0), *end = tile.run(tile.runs); run != end;
       ++run, ++sizes, columns += Columns::run_bytes, ahead += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    const auto fits = [&](int part) { return uint64_t{run->sizes.of[part]} * sizes->of[part] <= most_size_product; };
    if (fits(whole_run)) {
      add_narrow_steps<run_steps>(*run, 0, run->offsets[whole_run], columns, sums);
      continue;
    }
    LAMINA_UNROLLED
    for (int half = 0; half < 2; ++half) {
      if (fits(half)) [[likely]] {
        add_narrow_steps<half_steps>(*run, half * half_steps, run->offsets[half], columns, sums);
      } else {
        add_wide_steps(*run, half * half_steps, columns, sums);
      }
    }
  }
}

LAMINA_AVX2 void multiply_group(const Tiles& tiles, int64_t count, const Columns& group, int64_t panels, int32_t* sums,
                                Prefetcher& upcoming) {
  const int64_t tile_bytes = tiles.tile_bytes(), runs = tiles.runs;
  const auto tile_at = [first = tiles.first, tile_bytes, runs](int64_t tile) {
    return Tiles{first + tile * tile_bytes, runs};
  };
  for (int64_t tile = 0; tile < count; ++tile) start_sums(tile_at(tile), group, sums + tile * tile_rows * group_width);
  for (int64_t index = 0; index < panels; ++index) {
    const Columns panel = group.from(index);
    // Eight tiles fetch the next panel.
    const auto next = reinterpret_cast<uintptr_t>(panel.first) + panel.panel_bytes();
    for (int64_t tile = 0; tile < count; ++tile) {
      upcoming.fetch(fetched_lines);
      add_runs(tile_at(tile), panel, next + tile * runs * 64,
               sums + tile * tile_rows * group_width + index * panel_width);
    }
  }
}

}  // namespace

const Method avx2_method{"AVX2", true, prepare_tile, prepare_panel, multiply_group};

}  // namespace lamina::cpu::int8

#endif
