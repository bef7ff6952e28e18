#include "backends/cpu/simd/reduce.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reduce.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

struct Adding {
  static constexpr float identity = 0;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE float across(Floats values) { return sum_of_lanes(values); }
};

struct Maximizing {
  static constexpr float identity = -std::numeric_limits<float>::infinity();
  static HWY_INLINE Floats combine(Floats a, Floats b) { return maximum(a, b); }
  static HWY_INLINE float across(Floats values) { return max_of_lanes(values); }
};

/// Four vectors as a tree, which shortens the chain of dependent steps.
template <class Reduction, class Access>
HWY_INLINE Floats combine_four(Access access, const float* from, int64_t stride) {
  return Reduction::combine(Reduction::combine(access.load(from), access.load(from + stride)),
                            Reduction::combine(access.load(from + 2 * stride), access.load(from + 3 * stride)));
}

template <class Reduction>
void reduce_rows(const Rows<float> from, float* to) {
  const Floats identity = splat(Reduction::identity);
  for (int64_t row = 0; row < from.rows; ++row) {
    const float* values = from.data + row * from.stride;
    Floats result = identity;
    int64_t left = from.columns;
    for (; left >= 4 * lanes; left -= 4 * lanes, values += 4 * lanes) {
      result = Reduction::combine(result, combine_four<Reduction>(Whole{}, values, lanes));
    }
    for_each_vector(left, [&](int64_t i, auto access) HWY_ATTR {
      result = Reduction::combine(result, access.pad(access.load(values + i), identity));
    });
    to[row] = Reduction::across(result);
  }
}

template <class Reduction>
void reduce_columns(const Rows<float> from, float* to) {
  // Few enough rows at a time for the prefetcher to follow each.
  constexpr int64_t group = 16;
  for (int64_t first = 0; first == 0 || first < from.rows; first += group) {
    const int64_t end = std::min(from.rows, first + group);
    for_each_vector(from.columns, [&](int64_t i, auto access) HWY_ATTR {
      Floats result = first == 0 ? splat(Reduction::identity) : access.load(to + i);
      int64_t row = first;
      for (; row + 4 <= end; row += 4) {
        result =
            Reduction::combine(result, combine_four<Reduction>(access, from.data + row * from.stride + i, from.stride));
      }
      for (; row < end; ++row) result = Reduction::combine(result, access.load(from.data + row * from.stride + i));
      access.store(result, to + i);
    });
  }
}

void sum_rows(const Rows<float>& from, float* to) { reduce_rows<Adding>(from, to); }
void max_rows(const Rows<float>& from, float* to) { reduce_rows<Maximizing>(from, to); }
void sum_columns(const Rows<float>& from, float* to) { reduce_columns<Adding>(from, to); }
void max_columns(const Rows<float>& from, float* to) { reduce_columns<Maximizing>(from, to); }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(sum_rows);
HWY_EXPORT(max_rows);
HWY_EXPORT(sum_columns);
HWY_EXPORT(max_columns);
void sum_each_row(const Rows<float>& from, float* to) { HWY_DYNAMIC_DISPATCH(sum_rows)(from, to); }
void max_of_each_row(const Rows<float>& from, float* to) { HWY_DYNAMIC_DISPATCH(max_rows)(from, to); }
void sum_each_column(const Rows<float>& from, float* to) { HWY_DYNAMIC_DISPATCH(sum_columns)(from, to); }
void max_of_each_column(const Rows<float>& from, float* to) { HWY_DYNAMIC_DISPATCH(max_columns)(from, to); }

}  // namespace lamina::cpu
#endif
