#include "backends/cpu/simd/gemm.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, one row of b and one value of a must fit the vector registers: 32 on AVX-512 and NEON, 16 on AVX2.
// Each row also takes a general register for its offset, which allows 12.
#if HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON
constexpr int max_vectors = 4;
constexpr int max_rows(int vectors) { return vectors == 1 ? 12 : vectors == 2 ? 10 : 24 / vectors; }
#elif HWY_TARGET == HWY_AVX2
constexpr int max_vectors = 2;
constexpr int max_rows(int vectors) { return vectors == 1 ? 10 : 6; }
#else
constexpr int max_vectors = 2;
constexpr int max_rows(int /*vectors*/) { return 4; }
#endif
constexpr int line_floats = 16;
/// The taps of a 3×3 kernel's gradient make one tile.
constexpr int max_lanewise_rows = lanes > 4 ? 9 : 4;

/// Calls `body(a, b)` for every `Stride`th step of the depth.
template <int Stride, class Body>
HWY_INLINE void for_each_step(const GemmBlock& block, const Body& body) {
  const float* b = block.b;
  for (const int64_t segment : block.a_segments) {
    const float* a = block.a + segment;
    const float* const b_end = b + block.depth * block.b_stride;
    do {
      body(a, b);
      a += Stride * block.a_step;
      b += Stride * block.b_stride;
    } while (b != b_end);
  }
}

template <bool Lanewise, int Rows, int Vectors>
HWY_INLINE void add_products(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][Vectors]) {
  const WholeOrPart channels{block.columns};
  for_each_step<1>(block, [&](const float* a, const float* b) HWY_ATTR {
    Floats b_row[Vectors];
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) b_row[vector] = Whole::load(b + vector * lanes);
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Floats factor = Lanewise ? channels.load(a + a_rows[row]) : splat(a[a_rows[row]]);
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = hn::MulAdd(factor, b_row[vector], sums[row][vector]);
      }
    }
  });
}

#if HWY_TARGET <= HWY_AVX3

// AVX-512 does two multiply-adds a cycle but only one broadcast, which halves the speed of a tile that is one vector
// wide. So these broadcast two neighbouring floats of `a` at once, and work on two vectors with interleaved lanes.
struct Interleaved {
  static HWY_INLINE Interleaved of(Floats even, Floats odd) {
    return {hn::InterleaveLower(float_tag, even, odd), hn::InterleaveUpper(float_tag, even, odd)};
  }
  /// Gives back the two vectors of `of`: interleaving three times changes nothing.
  HWY_INLINE Interleaved undone() const {
    const Interleaved twice = of(low, high);
    return of(twice.low, twice.high);
  }
  HWY_INLINE void add_product(const float* pair, const Interleaved& b) {
    uint64_t bits = 0;
    std::memcpy(&bits, pair, sizeof(bits));
    const Floats factors = hn::BitCast(float_tag, hn::Set(hn::Repartition<uint64_t, FloatTag>(), bits));
    low = hn::MulAdd(factors, b.low, low);
    high = hn::MulAdd(factors, b.high, high);
  }

  Floats low, high;
};

template <int Rows>
HWY_INLINE void add_pairs_of_steps(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
  Interleaved pairs[Rows];
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) pairs[row] = Interleaved::of(sums[row][0], zeros());
  for_each_step<2>(block, [&](const float* a, const float* b) HWY_ATTR {
    const Interleaved b_rows = Interleaved::of(Whole::load(b), Whole::load(b + block.b_stride));
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) pairs[row].add_product(a + a_rows[row], b_rows);
  });
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const Interleaved halves = pairs[row].undone();
    sums[row][0] = hn::Add(halves.low, halves.high);
  }
}

template <int Rows>
HWY_INLINE void add_pairs_of_rows(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
  Interleaved pairs[Rows / 2];
  LAMINA_UNROLL
  for (int pair = 0; pair < Rows / 2; ++pair) pairs[pair] = Interleaved::of(sums[2 * pair][0], sums[2 * pair + 1][0]);
  for_each_step<1>(block, [&](const float* a, const float* b) HWY_ATTR {
    const Interleaved b_twice = Interleaved::of(Whole::load(b), Whole::load(b));
    LAMINA_UNROLL
    for (int pair = 0; pair < Rows / 2; ++pair) pairs[pair].add_product(a + a_rows[2 * pair], b_twice);
  });
  LAMINA_UNROLL
  for (int pair = 0; pair < Rows / 2; ++pair) {
    const Interleaved rows = pairs[pair].undone();
    sums[2 * pair][0] = rows.low;
    sums[2 * pair + 1][0] = rows.high;
  }
}

#endif

template <int Rows>
HWY_INLINE void add_narrow_products(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
#if HWY_TARGET <= HWY_AVX3
  // This changes the order of a sum, so it must not depend on the tile.
  if (block.a_step == 1 && block.depth % 2 == 0) return add_pairs_of_steps(block, a_rows, sums);
  if constexpr (Rows >= 8 && Rows % 2 == 0) {
    bool side_by_side = true;
    LAMINA_UNROLL
    for (int row = 0; row < Rows; row += 2) side_by_side = side_by_side && a_rows[row + 1] == a_rows[row] + 1;
    if (side_by_side) return add_pairs_of_rows(block, a_rows, sums);
  }
#endif
  add_products<false>(block, a_rows, sums);
}

template <int Rows, int Vectors, bool Lanewise>
HWY_FLATTEN void multiply_tile(const GemmBlock& block, int64_t first_row) {
  const int64_t last_count = block.columns - (Vectors - 1) * lanes;
  const auto access = [last_count](int vector) { return WholeOrPart{vector == Vectors - 1 ? last_count : lanes}; };
  const int64_t* c_rows = block.c_rows + first_row;
  float* const c = block.c;

  Floats sums[Rows][Vectors];
  if (block.accumulate) {
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) {
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = access(vector).load(c + c_rows[row] + vector * lanes);
      }
    }
  } else {
    const float* bias = block.epilogue.bias;
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Floats start = bias != nullptr ? access(vector).load(bias + vector * lanes) : zeros();
      LAMINA_UNROLL
      for (int row = 0; row < Rows; ++row) sums[row][vector] = start;
    }
  }

  // The next tile's part of c arrives while this one is summed.
  if (first_row + 2 * Rows <= block.rows) {
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) {
      LAMINA_UNROLL
      for (int column = 0; column < Vectors * lanes; column += line_floats) prefetch(c, c_rows[Rows + row] + column);
    }
  }

  int64_t a_rows[Rows];
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) a_rows[row] = block.a_rows[first_row + row];
  if constexpr (Vectors == 1 && !Lanewise) {
    add_narrow_products(block, a_rows, sums);
  } else {
    add_products<Lanewise>(block, a_rows, sums);
  }

  const Epilogue epilogue = block.epilogue;
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const int64_t offset = c_rows[row];
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      Floats result = sums[row][vector];
      if (epilogue.relu) result = relu(result);
      if (epilogue.gate != nullptr) {
        result = relu_grad(access(vector).load(epilogue.gate + offset + vector * lanes), result);
      }
      access(vector).store(result, c + offset + vector * lanes);
    }
  }
}

/// Cuts the rows into tiles of nearly equal height: a last tile of one or two rows would wait on its own sums.
template <int Vectors, bool Lanewise, int... RowsLessOne>
void multiply_rows(const GemmBlock& block, std::integer_sequence<int, RowsLessOne...> /*heights*/) {
  static constexpr std::array tiles{&multiply_tile<RowsLessOne + 1, Vectors, Lanewise>...};
  constexpr int64_t tallest = tiles.size();
  if (block.rows == 0) return;
  const int64_t count = (block.rows + tallest - 1) / tallest;
  const int64_t height = block.rows / count;
  const int64_t taller = block.rows % count;
  for (int64_t tile = 0, row = 0; tile < count; ++tile) {
    const int64_t rows = height + (tile < taller ? 1 : 0);
    tiles[rows - 1](block, row);
    row += rows;
  }
}

template <int Vectors>
void multiply(const GemmBlock& block) {
  if constexpr (Vectors > 1) {
    if (block.columns <= (Vectors - 1) * lanes) return multiply<Vectors - 1>(block);
  }
  multiply_rows<Vectors, false>(block, std::make_integer_sequence<int, max_rows(Vectors)>());
}

void multiply_lanewise(const GemmBlock& block) {
  multiply_rows<1, true>(block, std::make_integer_sequence<int, max_lanewise_rows>());
}

const Gemm* target_gemm() {
  static constexpr Gemm gemm{lanes, max_vectors * lanes, max_rows(max_vectors), multiply<max_vectors>,
                             multiply_lanewise};
  return &gemm;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_gemm);
const Gemm& best_gemm() { return *HWY_DYNAMIC_DISPATCH(target_gemm)(); }

}  // namespace lamina::cpu
#endif
