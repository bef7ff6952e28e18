#include "backends/cpu/simd/dots.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dots.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

template <int Rows>
HWY_FLATTEN void multiply_dot_rows(const DotBlock& block) {
  // About eight sums keep the multipliers busy, and four streams the memory.
  constexpr int width = Rows <= 2 ? 4 : Rows == 3 ? 3 : 2;
  for (int64_t first = 0; first < block.columns; first += width) {
    Floats sums[Rows][width];
    const float* b_rows[width];
    LAMINA_UNROLL
    for (int i = 0; i < width; ++i) {
      b_rows[i] = block.b + std::min(first + i, block.columns - 1) * block.stride;
      LAMINA_UNROLL
      for (int row = 0; row < Rows; ++row) sums[row][i] = zeros();
    }
    for_each_vector(block.depth, [&](int64_t step, auto access) HWY_ATTR {
      LAMINA_UNROLL
      for (int i = 0; i < width; ++i) {
        // A row is too short for the processor to foresee it.
        prefetch(b_rows[i], step + width * block.stride);
        const Floats b = access.load(b_rows[i] + step);
        LAMINA_UNROLL
        for (int row = 0; row < Rows; ++row)
          sums[row][i] = hn::MulAdd(access.load(block.a + row * block.stride + step), b, sums[row][i]);
      }
    });
    LAMINA_UNROLL
    for (int i = 0; i < Rows * width; ++i) {
      const int64_t column = first + i % width, place = i / width * block.c_stride + column;
      if (column >= block.columns) continue;
      float sum = sum_of_lanes(sums[i / width][i % width]);
      if (block.epilogue.bias != nullptr) sum += block.epilogue.bias[column];
      block.c[place] = hn::GetLane(finished(block.epilogue, splat(sum), place, WholeOrPart{1}));
    }
  }
}

void multiply_any_dots(const DotBlock& block) {
  static constexpr std::array by_rows{multiply_dot_rows<1>, multiply_dot_rows<2>, multiply_dot_rows<3>,
                                      multiply_dot_rows<DotBlock::max_rows>};
  by_rows[block.rows - 1](block);
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(multiply_any_dots);
void multiply_dots(const DotBlock& block) { HWY_DYNAMIC_DISPATCH(multiply_any_dots)(block); }

}  // namespace lamina::cpu
#endif
