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
constexpr int max_rows(int vectors) { return vectors == 1 ? 12 : 24 / vectors; }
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

template <int Rows, int Vectors, bool Lanewise>
void multiply_tile(const GemmBlock& block, int64_t first_row) {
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
  const float* b = block.b;
  for (const int64_t segment : block.a_segments) {
    const float* a = block.a + segment;
    const float* const b_end = b + block.depth * block.b_stride;
    do {
      Floats b_row[Vectors];
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) b_row[vector] = Whole::load(b + vector * lanes);
      LAMINA_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Floats factor = Lanewise ? access(0).load(a + a_rows[row]) : splat(a[a_rows[row]]);
        LAMINA_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = hn::MulAdd(factor, b_row[vector], sums[row][vector]);
        }
      }
      a += block.a_step;
      b += block.b_stride;
    } while (b != b_end);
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
