#include "backends/cpu/simd/scatter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/scatter.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void scatter(const float* sums, int64_t columns, std::span<const int64_t> offsets, const Epilogue epilogue,
                         float* result) {
  for (int64_t row = 0; row < std::ssize(offsets); ++row) {
    const int64_t offset = offsets[row], next = row + 1 < std::ssize(offsets) ? offsets[row + 1] : offset;
    if (offset < 0) continue;
    for_each_vector(columns, [&](int64_t column, auto access) HWY_ATTR {
      prefetch(result, next + column);
      if (epilogue.addend != nullptr) prefetch(epilogue.addend, next + column);
      if (epilogue.gate != nullptr) prefetch(epilogue.gate, next + column);
      Floats sum = sums != nullptr ? access.load(sums + row * columns + column) : zeros();
      if (epilogue.bias != nullptr) sum = hn::Add(sum, access.load(epilogue.bias + column));
      access.store(finished(epilogue, sum, offset + column, access), result + offset + column);
    });
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(scatter);
void scatter_rows(const float* sums, int64_t columns, std::span<const int64_t> offsets, const Epilogue& epilogue,
                  float* result) {
  HWY_DYNAMIC_DISPATCH(scatter)(sums, columns, offsets, epilogue, result);
}

}  // namespace lamina::cpu
#endif
