#include "backends/cpu/simd/pack.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/pack.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2
/// Transposes a whole square. Loading halves does the part that would cross lanes.
HWY_INLINE void copy_square_transposed(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::Half<FloatTag> half_tag;
  const hn::Repartition<double, FloatTag> pair_tag;
  LAMINA_UNROLL
  for (int half = 0; half < 2; ++half) {
    Floats rows[4];
    LAMINA_UNROLL
    for (int row = 0; row < 4; ++row) {
      const float* upper = from + row * from_stride + 4 * half;
      rows[row] = hn::Combine(float_tag, hn::LoadU(half_tag, upper + 4 * from_stride), hn::LoadU(half_tag, upper));
    }
    const auto store_two = [&](Floats a, Floats b, float* first) HWY_ATTR {
      const auto left = hn::BitCast(pair_tag, a), right = hn::BitCast(pair_tag, b);
      Whole::store(hn::BitCast(float_tag, hn::InterleaveLower(pair_tag, left, right)), first);
      Whole::store(hn::BitCast(float_tag, hn::InterleaveUpper(pair_tag, left, right)), first + to_stride);
    };
    store_two(hn::InterleaveLower(float_tag, rows[0], rows[1]), hn::InterleaveLower(float_tag, rows[2], rows[3]),
              to + 4 * half * to_stride);
    store_two(hn::InterleaveUpper(float_tag, rows[0], rows[1]), hn::InterleaveUpper(float_tag, rows[2], rows[3]),
              to + (4 * half + 2) * to_stride);
  }
}
#endif

/// Each round rotates the bits of an element's index by one; log2(lanes) of them swap row and column.
HWY_INLINE void transpose_square([[maybe_unused]] Floats (&rows)[lanes]) {
#if HWY_TARGET != HWY_SCALAR
  LAMINA_UNROLL
  for (int round = 0; round < static_cast<int>(hwy::FloorLog2(lanes)); ++round) {
    Floats next[lanes];
    LAMINA_UNROLL
    for (int pair = 0; pair < lanes / 2; ++pair) {
      next[pair] = hn::ConcatEven(float_tag, rows[2 * pair + 1], rows[2 * pair]);
      next[pair + lanes / 2] = hn::ConcatOdd(float_tag, rows[2 * pair + 1], rows[2 * pair]);
    }
    LAMINA_UNROLL
    for (int row = 0; row < lanes; ++row) rows[row] = next[row];
  }
#endif
}

void copy_transposed(const MatrixCopy copy, bool fill_vectors) {
  for (int64_t column = 0; column < copy.columns; column += lanes) {
    const int64_t columns = copy.columns - column;
    const WholeOrPart writer{fill_vectors ? lanes : columns};
    for (int64_t row = 0; row < copy.rows; row += lanes) {
      const WholeOrPart reader{copy.rows - row};
#if HWY_TARGET == HWY_AVX2
      if (columns >= lanes && reader.whole()) {
        copy_square_transposed(copy.from + column * copy.from_stride + row, copy.from_stride,
                               copy.to + row * copy.to_stride + column, copy.to_stride);
        continue;
      }
#endif
      Floats square[lanes];
      LAMINA_UNROLL
      for (int i = 0; i < lanes; ++i) {
        square[i] = i < columns ? reader.load(copy.from + (column + i) * copy.from_stride + row) : zeros();
      }
      transpose_square(square);
      LAMINA_UNROLL
      for (int i = 0; i < lanes; ++i) {
        if (i < reader.count) writer.store(square[i], copy.to + (row + i) * copy.to_stride + column);
      }
    }
  }
}

void copy_block(const MatrixCopy& block, bool fill_vectors) {
  if (block.transpose) return copy_transposed(block, fill_vectors);
  const MatrixCopy copy = block;
  for (int64_t row = 0; row < copy.rows; ++row) {
    const float* from = copy.from + row * copy.from_stride;
    float* to = copy.to + row * copy.to_stride;
    for_each_vector(copy.columns, [&](int64_t i, auto access) HWY_ATTR {
      fill_vectors ? Whole::store(access.load(from + i), to + i) : access.store(access.load(from + i), to + i);
    });
  }
}

void copy_to_panels(const MatrixCopy& block, int64_t panel_stride) {
  const MatrixCopy copy = block;
  const int64_t width = copy.to_stride;
  // It reads along the rows of the source, a few at a time.
  constexpr int64_t strip = 4;
  const int64_t whole_rows = copy.transpose ? 0 : copy.rows - copy.rows % strip;
  for (int64_t row = 0; row < whole_rows; row += strip) {
    float* panel = copy.to + row * width;
    int64_t within = 0;
    for_each_vector(copy.columns, [&](int64_t column, auto access) HWY_ATTR {
      LAMINA_UNROLL
      for (int i = 0; i < strip; ++i)
        Whole::store(access.load(copy.from + (row + i) * copy.from_stride + column), panel + i * width + within);
      within += lanes;
      if (within < width) return;
      within = 0;
      panel += panel_stride;
    });
  }
  for (int64_t column = 0; whole_rows < copy.rows && column < copy.columns; column += width) {
    copy_block({copy.from + (copy.transpose ? column * copy.from_stride : whole_rows * copy.from_stride + column),
                copy.from_stride, copy.to + column / width * panel_stride + whole_rows * width, width,
                copy.rows - whole_rows, std::min(width, copy.columns - column), copy.transpose},
               true);
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(copy_block);
void pack_panel(const MatrixCopy& copy) { HWY_DYNAMIC_DISPATCH(copy_block)(copy, true); }
HWY_EXPORT(copy_to_panels);
void pack_panels(const MatrixCopy& copy, int64_t panel_stride) {
  HWY_DYNAMIC_DISPATCH(copy_to_panels)(copy, panel_stride);
}

void copy_matrix(const MatrixCopy& copy) { HWY_DYNAMIC_DISPATCH(copy_block)(copy, false); }

}  // namespace lamina::cpu
#endif
