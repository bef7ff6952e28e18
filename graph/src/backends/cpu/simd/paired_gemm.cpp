#include "backends/cpu/simd/paired_gemm.h"

#include <algorithm>

#include "backends/cpu/simd/pack.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/paired_gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

constexpr int tile_rows = PairedGemm::tile_rows, panel_width = PairedGemm::panel_width;
/// Of each four steps, the first two are a pair. With more pairs the loads, two a cycle, would be the limit.
constexpr int round_steps = 4;

/// The head of a tile or panel has three fields, each with a place for every line.
enum Field : uint8_t { scale_field, correction_field, pairs_field };

using IntTag = hn::RebindToSigned<FloatTag>;
using Counts = hn::Vec<IntTag>;
constexpr IntTag int_tag;
constexpr hn::Half<FloatTag> half_tag;

/// A row is paired if 5/16 of its values are large, which admits the outputs of a ReLU, and a column if 13/16 are. So
/// an eighth of a sum's terms have two large factors.
constexpr float large_share_of_row = 5.0F / 16, large_share_of_column = 13.0F / 16;

/// What packing finds out about a line, for one line in each lane.
struct LineSizes {
  HWY_INLINE LineSizes(Floats squares, int64_t depth) : is_blank(hn::Eq(squares, zeros())) {
    // Outside this range the squares are not reliable, or the product of two scales could overflow.
    in_range = hn::And(hn::Gt(squares, splat(0x1p-80F)), hn::Lt(squares, splat(0x1p80F)));
    const Floats mean = hn::IfThenElse(in_range, hn::Mul(squares, splat(1.0F / static_cast<float>(depth))), splat(1));
    const Counts exponent =
        hn::ShiftRight<1>(hn::Add(hn::ShiftRight<23>(hn::BitCast(int_tag, mean)), hn::Set(int_tag, 127)));
    scale = hn::BitCast(float_tag, hn::ShiftLeft<23>(exponent));
    factor = hn::BitCast(float_tag, hn::ShiftLeft<23>(hn::Sub(hn::Set(int_tag, 254), exponent)));
    least_large = hn::IfThenElseZero(in_range, splat(0x1p-6F));
  }

  /// The three fields. A line of zeros gets the scale 0, which makes its results exact.
  HWY_INLINE void describe(Floats pair_products, Floats large, float least, Floats (&fields)[3]) const {
    const FloatMask is_zero = hn::And(is_blank, hn::Eq(large, zeros()));
    fields[scale_field] = hn::IfThenZeroElse(is_zero, scale);
    fields[correction_field] = hn::Neg(hn::Mul(hn::Mul(pair_products, factor), factor));
    fields[pairs_field] = hn::IfThenElseZero(hn::Or(is_zero, hn::And(in_range, hn::Ge(large, splat(least)))), splat(1));
  }

  FloatMask is_blank, in_range;
  /// The power of two that is at most the root mean square, and its inverse.
  Floats scale, factor;
  /// A scaled value above this is large.
  Floats least_large;
};

HWY_INLINE Counts count_large(Counts counts, Floats scaled, Floats least_large) {
  return hn::Sub(counts, hn::BitCast(int_tag, hn::VecFromMask(float_tag, hn::Gt(hn::Abs(scaled), least_large))));
}

/// Lane i of each half is the sum of vector i.
HWY_INLINE Floats sums_of_four(const Floats (&vectors)[tile_rows]) {
  const auto fold = [](Floats a, Floats b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(float_tag, a, b), hn::InterleaveUpper(float_tag, a, b));
  };
  const Floats halves = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  return hn::Add(halves, hn::SwapAdjacentBlocks(halves));
}

/// Packs contiguous rows as runs of eight steps, one row after the other. `rows` may repeat a row.
HWY_INLINE void pack_tile(const float* const (&rows)[tile_rows], int64_t depth, float* tile) {
  Floats squares[tile_rows], products[tile_rows], large[tile_rows];
  LAMINA_UNROLL
  for (int row = 0; row < tile_rows; ++row) squares[row] = products[row] = zeros();
  for_each_vector(depth, [&](int64_t step, auto access) HWY_ATTR {
    LAMINA_UNROLL
    for (int row = 0; row < tile_rows; ++row) {
      const Floats values = access.load(rows[row] + step);
      squares[row] = hn::MulAdd(values, values, squares[row]);
      products[row] = hn::MulAdd(values, hn::Shuffle2301(values), products[row]);
    }
  });
  if (depth == 0) std::fill_n(tile + PairedGemm::tile_head, tile_rows * PairedGemm::padded(0), 0.0F);
  const LineSizes sizes(sums_of_four(squares), depth);
  const Floats factors[] = {hn::Broadcast<0>(sizes.factor), hn::Broadcast<1>(sizes.factor),
                            hn::Broadcast<2>(sizes.factor), hn::Broadcast<3>(sizes.factor)};
  const Floats leasts[] = {hn::Broadcast<0>(sizes.least_large), hn::Broadcast<1>(sizes.least_large),
                           hn::Broadcast<2>(sizes.least_large), hn::Broadcast<3>(sizes.least_large)};
  Counts counts[tile_rows];
  LAMINA_UNROLL
  for (Counts& count : counts) count = hn::Zero(int_tag);
  for_each_vector(depth, [&](int64_t step, auto access) HWY_ATTR {
    LAMINA_UNROLL
    for (int row = 0; row < tile_rows; ++row) {
      const Floats scaled = hn::Mul(access.load(rows[row] + step), factors[row]);
      Whole::store(scaled, tile + PairedGemm::tile_head + step * tile_rows + row * lanes);
      counts[row] = count_large(counts[row], scaled, leasts[row]);
    }
  });
  const FloatMask starts_pair = hn::RebindMask(
      float_tag, hn::Eq(hn::And(hn::Iota(int_tag, 0), hn::Set(int_tag, round_steps - 1)), hn::Zero(int_tag)));
  LAMINA_UNROLL
  for (int row = 0; row < tile_rows; ++row) {
    products[row] = hn::IfThenElseZero(starts_pair, products[row]);
    large[row] = hn::ConvertTo(float_tag, counts[row]);
  }
  Floats fields[3];
  sizes.describe(sums_of_four(products), sums_of_four(large), large_share_of_row * static_cast<float>(depth), fields);
  LAMINA_UNROLL
  for (int field = 0; field < 3; ++field) hn::StoreU(hn::LowerHalf(fields[field]), half_tag, tile + field * tile_rows);
}

/// Packs at most 16 lines through `copy`, which has room for them side by side. It gives their scaled values to
/// `store(step, vector, values, next_values)`, and their fields to `store_field(field, vector, values)`.
template <class Store, class StoreField>
HWY_INLINE void pack_strip(Lines lines, float large_share, float* copy, const Store& store,
                           const StoreField& store_field) {
  const int64_t depth = lines.depth, padded = PairedGemm::padded(depth);
  if (lines.count < panel_width) std::fill_n(copy, depth * panel_width, 0.0F);
  std::fill(copy + depth * panel_width, copy + padded * panel_width, 0.0F);
  const bool is_copied = !lines.side_by_side || lines.count < panel_width;
  if (is_copied) pack_panel({lines.first, lines.stride, copy, panel_width, depth, lines.count, !lines.side_by_side});

  // On these cores a store waits for a multiply-add, but not for a multiplication and an addition.
  Floats squares[] = {zeros(), zeros()}, products[] = {zeros(), zeros()};
  const auto measure_round = [&](const auto& load) HWY_ATTR {
    LAMINA_UNROLL
    for (int vector = 0; vector < 2; ++vector) {
      Floats values[round_steps];
      LAMINA_UNROLL
      for (int i = 0; i < round_steps; ++i) values[i] = load(i, vector * lanes);
      const auto two_squares = [&](int i) HWY_ATTR {
        return hn::Add(hn::Mul(values[i], values[i]), hn::Mul(values[i + 1], values[i + 1]));
      };
      squares[vector] = hn::Add(squares[vector], hn::Add(two_squares(0), two_squares(2)));
      products[vector] = hn::Add(products[vector], hn::Mul(values[0], values[1]));
    }
  };
  int64_t step = 0;
  if (!is_copied) {
    for (; step + round_steps <= depth; step += round_steps) {
      // The processor does not foresee so long a stride.
      LAMINA_UNROLL
      for (int i = 0; i < round_steps; ++i) prefetch(lines.first, (step + i + 24) * lines.stride + panel_width - 1);
      measure_round([&](int i, int64_t line) HWY_ATTR {
        const Floats values = Whole::load(lines.first + (step + i) * lines.stride + line);
        Whole::store(values, copy + (step + i) * panel_width + line);
        return values;
      });
    }
    for (int64_t rest = step; rest < depth; ++rest)
      std::copy_n(lines.first + rest * lines.stride, panel_width, copy + rest * panel_width);
  }
  for (; step < depth; step += round_steps)
    measure_round([&](int i, int64_t line) HWY_ATTR { return Whole::load(copy + (step + i) * panel_width + line); });

  const LineSizes sizes[] = {{squares[0], depth}, {squares[1], depth}};
  Counts counts[] = {hn::Zero(int_tag), hn::Zero(int_tag)};
  for (step = 0; step < padded; step += 2) {
    LAMINA_UNROLL
    for (int vector = 0; vector < 2; ++vector) {
      const auto scaled = [&](int64_t at) HWY_ATTR {
        const Floats values = hn::Mul(Whole::load(copy + at * panel_width + vector * lanes), sizes[vector].factor);
        counts[vector] = count_large(counts[vector], values, sizes[vector].least_large);
        return values;
      };
      store(step, vector, scaled(step), scaled(step + 1));
    }
  }
  LAMINA_UNROLL
  for (int vector = 0; vector < 2; ++vector) {
    Floats fields[3];
    sizes[vector].describe(products[vector], hn::ConvertTo(float_tag, counts[vector]),
                           large_share * static_cast<float>(depth), fields);
    LAMINA_UNROLL
    for (int field = 0; field < 3; ++field) store_field(field, vector, fields[field]);
  }
}

HWY_FLATTEN void pack_columns(const Lines& columns, float* panel) {
  float* const values = panel + PairedGemm::panel_head;
  const auto store = [values](int64_t step, int vector, Floats first, Floats second) HWY_ATTR {
    Whole::store(first, values + step * panel_width + vector * lanes);
    Whole::store(second, values + (step + 1) * panel_width + vector * lanes);
  };
  const auto store_field = [panel](int64_t field, int vector, Floats floats)
                               HWY_ATTR { Whole::store(floats, panel + field * panel_width + vector * lanes); };
  pack_strip(columns, large_share_of_column, values, store, store_field);
}

HWY_FLATTEN void pack_rows(const Lines& all_rows, float* tiles) {
  const Lines rows = all_rows;
  const int64_t tile_floats = PairedGemm::tile_floats(rows.depth);
  if (!rows.side_by_side) {
    for (int64_t first = 0; first < rows.count; first += tile_rows, tiles += tile_floats) {
      const auto row = [&](int i) { return rows.first + std::min(first + i, rows.count - 1) * rows.stride; };
      pack_tile({row(0), row(1), row(2), row(3)}, rows.depth, tiles);
    }
    return;
  }
  // These tiles have their four rows side by side, so each half of a vector goes to another tile.
  const auto store = [&](int64_t step, int vector, Floats first, Floats second) HWY_ATTR {
    float* const to = tiles + tile_floats * 2 * vector + PairedGemm::tile_head + step * tile_rows;
    Whole::store(hn::ConcatLowerLower(float_tag, second, first), to);
    Whole::store(hn::ConcatUpperUpper(float_tag, second, first), to + tile_floats);
  };
  const auto store_field = [&](int64_t field, int vector, Floats floats) HWY_ATTR {
    float* const to = tiles + tile_floats * 2 * vector + field * tile_rows;
    hn::StoreU(hn::LowerHalf(floats), half_tag, to);
    hn::StoreU(hn::UpperHalf(half_tag, floats), half_tag, to + tile_floats);
  };
  alignas(64) float copy[PairedGemm::max_depth * panel_width];
  for (int64_t first = 0; first < rows.count; first += panel_width, tiles += panel_width / tile_rows * tile_floats) {
    pack_strip({rows.first + first, std::min<int64_t>(panel_width, rows.count - first), rows.depth, true, rows.stride},
               large_share_of_row, copy, store, store_field);
  }
}

using Sums = Floats[tile_rows][2];

template <class Body>
HWY_INLINE void for_each_sum(const Body& body) {
  LAMINA_UNROLL
  for (int row = 0; row < tile_rows; ++row) {
    LAMINA_UNROLL
    for (int vector = 0; vector < 2; ++vector) body(row, vector);
  }
}

// The tile needs all 16 registers, and nearly all the instructions that a core can start. g++'s copies and spills cost
// a third of the speed, so the loop is in assembly: ymm8 to 11 hold b, ymm12 and 13 hold a, and ymm14 and 15 their
// sums.
// clang-format off
#define LAMINA_LOAD_A(row, step, to) "vbroadcastss " #row "*%c[a_row]+(" #step ")*%c[a_step](%[a]), %%ymm" #to "\n"
#define LAMINA_LOAD_B(step, low, high) \
  "vmovups (" #step ")*64(%[b]), %%ymm" #low "\n vmovups (" #step ")*64+32(%[b]), %%ymm" #high "\n"
#define LAMINA_ROW_OF_STEP(row, step) \
  LAMINA_LOAD_A(row, step, 12) \
  "vfmadd231ps %%ymm12, %%ymm8, %[low" #row "]\n vfmadd231ps %%ymm12, %%ymm9, %[high" #row "]\n"
#define LAMINA_ROW_OF_PAIR(row, step) \
  LAMINA_LOAD_A(row, step, 12) LAMINA_LOAD_A(row, 1 + (step), 13) \
  "vaddps %%ymm12, %%ymm10, %%ymm14\n vaddps %%ymm13, %%ymm8, %%ymm15\n vfmadd231ps %%ymm14, %%ymm15, %[low" #row "]\n" \
  "vaddps %%ymm12, %%ymm11, %%ymm12\n vaddps %%ymm13, %%ymm9, %%ymm13\n vfmadd231ps %%ymm12, %%ymm13, %[high" #row "]\n"
#define LAMINA_ROWS(each, step) each(0, step) each(1, step) each(2, step) each(3, step)
#define LAMINA_STEP(step) LAMINA_LOAD_B(step, 8, 9) LAMINA_ROWS(LAMINA_ROW_OF_STEP, step)
#define LAMINA_PAIR(step) LAMINA_LOAD_B(step, 8, 9) LAMINA_LOAD_B(1 + (step), 10, 11) LAMINA_ROWS(LAMINA_ROW_OF_PAIR, step)
#define LAMINA_ROUND(step) \
  ".if %c[pairs]\n" LAMINA_PAIR(step) ".else\n" LAMINA_STEP(step) LAMINA_STEP(1 + (step)) ".endif\n" \
  "prefetcht0 512+(" #step ")*16(%[a])\n" LAMINA_STEP(2 + (step)) LAMINA_STEP(3 + (step))

template <bool Pairs, bool SideBySide>
HWY_INLINE void add_products(const float* a, const float* b, int64_t padded_depth, Sums& sums) {
  asm(".p2align 5\n 1:\n" LAMINA_ROUND(0) LAMINA_ROUND(4) "sub $-128, %[a]\n add $512, %[b]\n cmp %[a], %[end]\n jne 1b"
      : [low0] "+x"(sums[0][0].raw), [high0] "+x"(sums[0][1].raw), [low1] "+x"(sums[1][0].raw), [high1] "+x"(sums[1][1].raw),
        [low2] "+x"(sums[2][0].raw), [high2] "+x"(sums[2][1].raw), [low3] "+x"(sums[3][0].raw), [high3] "+x"(sums[3][1].raw),
        [a] "+&r"(a), [b] "+&r"(b)
      : [end] "r"(a + padded_depth * tile_rows), [pairs] "i"(Pairs ? 1 : 0), [a_row] "i"(SideBySide ? 4 : 32),
        [a_step] "i"(SideBySide ? 16 : 4)
      : "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}
// clang-format on

/// Scales a tile's sums back and stores them. `place` is that of its first element, and `access(row, vector)` says
/// which lanes lie within the result.
template <class Access>
HWY_INLINE void store_tile(const PairedBlock& block, const float* tile, int64_t place, Sums& sums,
                           const Access& access) {
  const Epilogue& epilogue = block.epilogue;
  const auto at = [&](int row, int vector) { return place + row * block.c_stride + vector * lanes; };
  const auto update = [&](const auto& value) HWY_ATTR {
    for_each_sum([&](int row, int vector) HWY_ATTR { sums[row][vector] = value(row, vector, sums[row][vector]); });
  };
  const auto scale = [&](int row, int vector)
                         HWY_ATTR { return hn::Mul(splat(tile[row]), Whole::load(block.b + vector * lanes)); };
  if (const float* start = block.accumulate ? block.c : epilogue.addend; start != nullptr) {
    update([&](int row, int vector, Floats sum) HWY_ATTR {
      return hn::MulAdd(sum, scale(row, vector), access(row, vector).load(start, at(row, vector)));
    });
  } else {
    // Adding 0 turns the -0 of a line of zeros into 0.
    update([&](int row, int vector, Floats sum) HWY_ATTR { return hn::MulAdd(sum, scale(row, vector), zeros()); });
  }
  if (epilogue.bias != nullptr) {
    update([&](int, int vector, Floats sum)
               HWY_ATTR { return hn::Add(sum, access(0, vector).load(epilogue.bias, vector * lanes)); });
  }
  if (epilogue.relu) update([&](int, int, Floats sum) HWY_ATTR { return rectified(sum, splat(epilogue.ceiling)); });
  if (epilogue.gate != nullptr) {
    update([&](int row, int vector, Floats sum)
               HWY_ATTR { return relu_grad(access(row, vector).load(epilogue.gate, at(row, vector)), sum); });
  }
  float* const c = block.c;
  const int64_t stride = block.c_stride;
  for_each_sum([&](int row, int vector) HWY_ATTR {
    access(row, vector).store(sums[row][vector], c, place + row * stride + vector * lanes);
  });
}

struct Inside {
  static HWY_INLINE Floats load(const float* array, int64_t index) { return Whole::load(array + index); }
  static HWY_INLINE void store(Floats values, float* array, int64_t index) { Whole::store(values, array + index); }
};

/// A vector of which only the first `count` lanes, perhaps none, lie within the result.
struct AtEdge {
  int64_t count;
  HWY_INLINE Floats load(const float* array, int64_t index) const {
    return count > 0 ? WholeOrPart{count}.load(array + index) : zeros();
  }
  HWY_INLINE void store(Floats values, float* array, int64_t index) const {
    if (count > 0) WholeOrPart{count}.store(values, array + index);
  }
};

HWY_NOINLINE void store_edge_tile(const PairedBlock& block, const float* tile, int64_t first_row, Sums& sums) {
  store_tile(block, tile, first_row * block.c_stride, sums, [&](int row, int vector) HWY_ATTR {
    return AtEdge{first_row + row < block.rows ? block.columns - vector * lanes : 0};
  });
}

HWY_INLINE void fetch_tile(const PairedBlock& block, int64_t place) {
  LAMINA_UNROLL
  for (int row = 0; row < tile_rows; ++row) {
    // Fetching for a write saves a second trip if another core holds the line.
    asm("prefetchw (%0,%1,4)" : : "r"(block.c), "r"(place + row * block.c_stride));
  }
  const auto fetch = [&](const float* array) HWY_ATTR {
    LAMINA_UNROLL
    for (int row = 0; row < tile_rows; ++row) prefetch(array, place + row * block.c_stride);
  };
  if (block.epilogue.addend != nullptr) fetch(block.epilogue.addend);
  if (block.epilogue.gate != nullptr) fetch(block.epilogue.gate);
}

template <bool SideBySide>
HWY_INLINE void multiply_tiles(const PairedBlock& block) {
  const int64_t padded_depth = PairedGemm::padded(block.depth), tile_floats = PairedGemm::tile_floats(block.depth);
  const float* const b = block.b;
  const auto b_field = [&](Field field, int vector)
                           HWY_ATTR { return Whole::load(b + field * int64_t{panel_width} + vector * lanes); };
  const bool panel_pairs =
      hn::AllTrue(float_tag, hn::Eq(hn::Mul(b_field(pairs_field, 0), b_field(pairs_field, 1)), splat(1)));
  const int64_t whole_rows = block.columns == panel_width ? block.rows - (tile_rows - 1) : 0;
  const int64_t next_panel = block.is_last_panel ? 0 : panel_width;
  const float* tile = block.a;
  for (int64_t first_row = 0; first_row < block.rows; first_row += tile_rows, tile += tile_floats) {
    // The result's lines for the next tile but one arrive while two tiles are summed. Past the block lie another
    // thread's, so the last tiles fetch the start of the next panel.
    const int64_t ahead = first_row + 2 * int64_t{tile_rows};
    fetch_tile(block, ahead < block.rows ? ahead * block.c_stride
                                         : (ahead - round_up(block.rows, tile_rows)) * block.c_stride + next_panel);
    block.upcoming->fetch(block.upcoming_lines);

    Sums sums;
    const auto tile_field = [&](Field field) { return tile + field * int64_t{tile_rows}; };
    const float *a_values = tile + PairedGemm::tile_head, *b_values = b + PairedGemm::panel_head;
    if (panel_pairs &&
        hn::AllTrue(half_tag, hn::Eq(hn::LoadU(half_tag, tile_field(pairs_field)), hn::Set(half_tag, 1)))) {
      for_each_sum([&](int row, int vector) HWY_ATTR {
        sums[row][vector] = hn::Add(splat(tile_field(correction_field)[row]), b_field(correction_field, vector));
      });
      add_products<true, SideBySide>(a_values, b_values, padded_depth, sums);
    } else {
      for_each_sum([&](int row, int vector) HWY_ATTR { sums[row][vector] = zeros(); });
      add_products<false, SideBySide>(a_values, b_values, padded_depth, sums);
    }

    if (first_row < whole_rows) {
      store_tile(block, tile, first_row * block.c_stride, sums, [](int, int) { return Inside{}; });
    } else {
      // A copy, so that the sums need no address and stay in registers.
      Sums edge;
      for_each_sum([&](int row, int vector) HWY_ATTR { edge[row][vector] = sums[row][vector]; });
      store_edge_tile(block, tile, first_row, edge);
    }
  }
}

HWY_FLATTEN void multiply(const PairedBlock& block) {
  block.rows_side_by_side ? multiply_tiles<true>(block) : multiply_tiles<false>(block);
}

const PairedGemm* target_paired_gemm() {
  // From Zen 3 on, AMD's cores start two additions and two multiply-adds in a cycle. They are the ones with VPCLMULQDQ.
  static const PairedGemm gemm{__builtin_cpu_is("amd") && __builtin_cpu_supports("vpclmulqdq"), pack_rows, pack_columns,
                               multiply};
  return &gemm;
}

#else

const PairedGemm* target_paired_gemm() { return nullptr; }

#endif

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_paired_gemm);
const PairedGemm* best_paired_gemm() { return HWY_DYNAMIC_DISPATCH(target_paired_gemm)(); }

}  // namespace lamina::cpu
#endif
