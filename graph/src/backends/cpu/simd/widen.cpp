#include "backends/cpu/simd/widen.h"

#include <algorithm>

#include "backends/cpu/simd/pack.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/widen.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void widen_values(const void* from, DType dtype, int64_t count, float* to) {
  with_elements({from, dtype, count}, [&](const auto* first) HWY_ATTR {
    for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR { access.store(widened(first + i, access), to + i); });
  });
}

/// Each row is filled up with zeros to a whole number of vectors.
HWY_FLATTEN void widen_rows(const StoredMatrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  const int64_t stride = from.stride;
  with_elements(from, [&](const auto* first) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      // The processor does not foresee so long a stride.
      prefetch_stored(first, (row + 24) * stride + columns - 1);
      for_each_vector(columns, [&](int64_t column, auto access) HWY_ATTR {
        Whole::store(widened(first + row * stride + column, access), to + row * to_stride + column);
      });
    }
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(widen_values);
void widen(const void* from, DType dtype, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(widen_values)(from, dtype, count, to);
}

HWY_EXPORT(widen_rows);
void pack_widened_panel(const StoredMatrix& from, bool transpose, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride) {
  if (!transpose) return HWY_DYNAMIC_DISPATCH(widen_rows)(from, rows, columns, to, to_stride);
  // A block is a whole number of any vectors wide, and stays in L1 until it is transposed.
  constexpr int64_t block_columns = 16, block_rows = 256;
  alignas(64) float block[block_columns * block_rows];
  for (int64_t column = 0; column < columns; column += block_columns) {
    for (int64_t row = 0; row < rows; row += block_rows) {
      const int64_t width = std::min(block_columns, columns - column), height = std::min(block_rows, rows - row);
      HWY_DYNAMIC_DISPATCH(widen_rows)(from.at(column, row), width, height, block, block_rows);
      pack_panel({block, block_rows, to + row * to_stride + column, to_stride, height, width, true});
    }
  }
}

}  // namespace lamina::cpu
#endif
