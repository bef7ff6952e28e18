// Loads of the types that a StoredMatrix can have.
#if defined(LAMINA_CPU_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_WIDEN_INL_H
#undef LAMINA_CPU_WIDEN_INL_H
#else
#define LAMINA_CPU_WIDEN_INL_H
#endif

#include <algorithm>
#include <type_traits>

#include "backends/cpu/simd/stored_matrix.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// Calls `action(first)` with a pointer of the matrix's own type.
template <class Action>
HWY_INLINE void with_elements(const StoredMatrix& matrix, const Action& action) {
  switch (matrix.dtype) {
    case DType::bfloat16: return action(static_cast<const hwy::bfloat16_t*>(matrix.first));
    case DType::float16: return action(static_cast<const hwy::float16_t*>(matrix.first));
    case DType::int8: return action(static_cast<const int8_t*>(matrix.first));
    default: return action(static_cast<const float*>(matrix.first));
  }
}

template <class Stored>
HWY_INLINE Floats widened(const Stored* from, Whole /*access*/) {
  const hn::RebindToSigned<FloatTag> int_tag;
  const auto stored = hn::LoadU(hn::Rebind<Stored, FloatTag>(), from);
  if constexpr (std::is_same_v<Stored, float>) {
    return stored;
  } else if constexpr (std::is_same_v<Stored, int8_t>) {
    return hn::ConvertTo(float_tag, hn::PromoteTo(int_tag, stored));
  } else if constexpr (std::is_same_v<Stored, hwy::bfloat16_t> || HWY_TARGET < HWY_EMU128) {
    return hn::PromoteTo(float_tag, stored);
  } else {
    // Highway's portable conversion takes float16's infinities and NaN for numbers from 65536 on.
    const Floats values = hn::PromoteTo(float_tag, stored);
    const Floats special = hn::Or(values, hn::Inf(float_tag));
    return hn::IfThenElse(hn::Ge(hn::Abs(values), splat(65536)), special, values);
  }
}

template <class Stored>
HWY_INLINE Floats widened(const Stored* from, Part access) {
  if constexpr (std::is_same_v<Stored, float>) {
    return access.load(from);
  } else {
    Stored buffer[lanes] = {};
    std::memcpy(buffer, from, std::min<size_t>(access.count, lanes) * sizeof(Stored));
    return widened(buffer, Whole{});
  }
}

/// The place may lie outside the array.
template <class Stored>
HWY_INLINE void prefetch_stored(const Stored* array, int64_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + index * sizeof(Stored)));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
