#include "backends/cpu/simd/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/stored_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/quantize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"
#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> int_tag;
constexpr hn::Rebind<int8_t, FloatTag> byte_tag;

/// The bits of magnitudes have their order, with NaN above all.
HWY_INLINE float largest_magnitude(const float* x, int64_t count) {
  const auto magnitudes = [](Floats values) HWY_ATTR { return hn::BitCast(int_tag, hn::Abs(values)); };
  auto largest = hn::Zero(int_tag), other = largest;
  for (; count >= 2 * lanes; count -= 2 * lanes, x += 2 * lanes) {
    largest = hn::Max(largest, magnitudes(Whole::load(x)));
    other = hn::Max(other, magnitudes(Whole::load(x + lanes)));
  }
  largest = hn::Max(largest, other);
  for_each_vector(count,
                  [&](int64_t i, auto access) HWY_ATTR { largest = hn::Max(largest, magnitudes(access.load(x + i))); });
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(int_tag, largest)));
}

/// In a float of the rounder's size the last bits hold an integer, with halves gone to the even one.
HWY_INLINE auto nearest_bytes(Floats values) {
  const Floats rounder = splat(0x1.8p23F);
  return hn::DemoteTo(byte_tag, hn::Sub(hn::BitCast(int_tag, hn::Add(values, rounder)), hn::BitCast(int_tag, rounder)));
}

HWY_FLATTEN void quantize_each_row(const float* x, int64_t rows, int64_t columns, int8_t* quantized, float* scales) {
  for (int64_t row = 0; row < rows; ++row, x += columns, quantized += columns) {
    const float largest = largest_magnitude(x, columns);
    scales[row] = prim::QuantizeRows::limit / (largest + prim::QuantizeRows::epsilon);
    // Such a row's scale, 0 or NaN, makes all its results NaN.
    if (!std::isfinite(largest)) {
      std::fill_n(quantized, columns, 0);
      continue;
    }
    const Floats scale = splat(scales[row]);
    int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
    // Narrowing four vectors together takes a third of the shuffles. A task rounds to the nearest.
    for (; i + 4 * lanes <= columns; i += 4 * lanes) {
      prefetch(x, columns + i);
      prefetch(x, columns + i + line_floats);
      const auto whole = [&](int vector) HWY_ATTR {
        return hn::NearestInt(hn::Mul(Whole::load(x + i + vector * lanes), scale)).raw;
      };
      const __m256i bytes =
          _mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)), _mm256_packs_epi32(whole(2), whole(3)));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(quantized + i),
                          _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
#endif
    for (; i + lanes <= columns; i += lanes)
      hn::StoreU(nearest_bytes(hn::Mul(Whole::load(x + i), scale)), byte_tag, quantized + i);
    if (i == columns) continue;
    int8_t rest[lanes];
    hn::StoreU(nearest_bytes(hn::Mul(Part{columns - i}.load(x + i), scale)), byte_tag, rest);
    std::copy_n(rest, columns - i, quantized + i);
  }
}

template <size_t Count, class Access>
HWY_INLINE void divide_vectors(const ScaledSums& block, int64_t row, int64_t first, Access access) {
  const int64_t place = row * block.c_stride;
  Several<Count> results = several<Count>([&](size_t i) HWY_ATTR {
    const int64_t column = first + i * lanes;
    const Floats sums = hn::ConvertTo(float_tag, hn::LoadU(int_tag, block.sums + row * block.sums_stride + column));
    return hn::Div(sums, hn::Mul(splat(block.row_scales[row]), access.load(block.column_scales + column)));
  });
  const Epilogue& epilogue = block.epilogue;
  if (epilogue.bias != nullptr)
    results = several<Count>(
        [&](size_t i) HWY_ATTR { return hn::Add(results[i], access.load(epilogue.bias + first + i * lanes)); });
  if (epilogue.addend != nullptr || epilogue.has_ending())
    results = several<Count>(
        [&](size_t i) HWY_ATTR { return finished(epilogue, results[i], place + first + i * lanes, access); });
  if (block.gelu) results = gelu(results);
  LAMINA_UNROLL
  for (size_t i = 0; i < Count; ++i) access.store(results[i], block.c + place + first + i * lanes);
}

HWY_FLATTEN void divide_sums(const ScaledSums& given) {
  // More vectors would not fit AVX2's registers.
  constexpr int64_t together = 4;
  const ScaledSums block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    int64_t first = 0;
    for (; first + together * lanes <= block.columns; first += together * lanes)
      divide_vectors<together>(block, row, first, Whole{});
    for (; first < block.columns; first += lanes)
      divide_vectors<1>(block, row, first, WholeOrPart{block.columns - first});
  }
}

void add_as_integers(const float* terms, int64_t count, int64_t stride, int64_t columns, int32_t* sums) {
  for_each_vector(columns, [&](int64_t column, auto access) HWY_ATTR {
    auto total = hn::Zero(int_tag);
    for (int64_t term = 0; term < count; ++term)
      total = hn::Add(total, hn::ConvertTo(int_tag, access.load(terms + term * stride + column)));
    hn::StoreU(total, int_tag, sums + column);
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(quantize_each_row);
void quantize_rows(const float* x, int64_t rows, int64_t columns, int8_t* quantized, float* scales) {
  HWY_DYNAMIC_DISPATCH(quantize_each_row)(x, rows, columns, quantized, scales);
}

HWY_EXPORT(divide_sums);
void divide_by_scales(const ScaledSums& block) { HWY_DYNAMIC_DISPATCH(divide_sums)(block); }

HWY_EXPORT(add_as_integers);
void add_whole_terms(const float* terms, int64_t count, int64_t stride, int64_t columns, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(add_as_integers)(terms, count, stride, columns, sums);
}

}  // namespace lamina::cpu
#endif
