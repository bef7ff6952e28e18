// What all vector code shares. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(LAMINA_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_VECTORS_INL_H
#undef LAMINA_CPU_VECTORS_INL_H
#else
#define LAMINA_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define LAMINA_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
using FloatMask = hn::Mask<FloatTag>;
inline constexpr FloatTag float_tag;
inline constexpr int64_t lanes = hn::MaxLanes(float_tag);

inline constexpr int64_t line_floats = 16;

HWY_INLINE Floats splat(float value) { return hn::Set(float_tag, value); }
HWY_INLINE Floats zeros() { return hn::Zero(float_tag); }

/// The place may lie outside the array, where C++ allows no pointer, and a prefetch does no harm.
HWY_INLINE void prefetch(const float* array, int64_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + index * sizeof(float)));
}

/// Access to all lanes of a vector in memory.
struct Whole {
  static HWY_INLINE Floats load(const float* from) { return hn::LoadU(float_tag, from); }
  static HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, float_tag, to); }
  static HWY_INLINE Floats pad(Floats values, Floats /*padding*/) { return values; }
};

/// Access to the first `count` lanes, fewer than all. Memory past them is never touched, and they load as 0.
struct Part {
  int64_t count;

  HWY_INLINE FloatMask mask() const { return hn::FirstN(float_tag, count); }
  /// `padding` in the lanes past `count`.
  HWY_INLINE Floats pad(Floats values, Floats padding) const { return hn::IfThenElse(mask(), values, padding); }
#if HWY_TARGET <= HWY_AVX2
  HWY_INLINE Floats load(const float* from) const { return hn::MaskedLoad(mask(), float_tag, from); }
#if HWY_TARGET == HWY_AVX2
  /// AMD's masked store takes some twenty cycles.
  HWY_INLINE void store(Floats values, float* to) const {
    const hn::Half<FloatTag> half_tag;
    auto rest = hn::LowerHalf(values);
    if ((count & 4) != 0) {
      hn::StoreU(rest, half_tag, to);
      rest = hn::UpperHalf(half_tag, values);
    }
    if ((count & 2) != 0) {
      hn::StoreU(hn::LowerHalf(rest), hn::Half<decltype(half_tag)>(), to + (count & 4));
      rest = hn::ShiftRightLanes<2>(half_tag, rest);
    }
    if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
  }
#else
  HWY_INLINE void store(Floats values, float* to) const { hn::BlendedStore(values, mask(), float_tag, to); }
#endif
#else
  HWY_INLINE Floats load(const float* from) const {
    float buffer[lanes] = {};
    std::memcpy(buffer, from, count * sizeof(float));
    return Whole::load(buffer);
  }
  HWY_INLINE void store(Floats values, float* to) const {
    float buffer[lanes];
    Whole::store(values, buffer);
    std::memcpy(to, buffer, count * sizeof(float));
  }
#endif
};

/// Whole or Part, decided at run time: for code that is too large to have twice.
struct WholeOrPart {
  int64_t count;

  HWY_INLINE bool whole() const { return lanes == 1 || count >= lanes; }
  HWY_INLINE Floats load(const float* from) const { return whole() ? Whole::load(from) : Part{count}.load(from); }
  HWY_INLINE void store(Floats values, float* to) const {
    whole() ? Whole::store(values, to) : Part{count}.store(values, to);
  }
};

/// Calls `body(index, access)` for the vectors that cover `count` floats. `access` is a Whole or a Part.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(index, Whole{});
  if constexpr (lanes > 1) {
    if (index < count) body(index, Part{count - index});
  }
}

// These two keep a NaN in `x`: x86 gives the second operand if there is one.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
HWY_INLINE Floats at_least(Floats bound, Floats x) { return hn::Max(bound, x); }
HWY_INLINE Floats at_most(Floats bound, Floats x) { return hn::Min(bound, x); }
#else
HWY_INLINE Floats at_least(Floats bound, Floats x) { return hn::IfThenElse(hn::Lt(x, bound), bound, x); }
HWY_INLINE Floats at_most(Floats bound, Floats x) { return hn::IfThenElse(hn::Gt(x, bound), bound, x); }
#endif
HWY_INLINE Floats rectified(Floats x, Floats ceiling) { return at_most(ceiling, at_least(zeros(), x)); }

// The processor's own maximum drops NaN on one side, so these compare instead.
HWY_INLINE Floats relu(Floats x) { return hn::IfThenZeroElse(hn::Le(x, zeros()), x); }
HWY_INLINE Floats relu_grad(Floats y, Floats dy) { return hn::IfThenZeroElse(hn::Le(y, zeros()), dy); }
/// Where `next` takes over from `best`, in a search for the first NaN or else the first of the largest values.
HWY_INLINE FloatMask beats(Floats next, Floats best) { return hn::AndNot(hn::Le(next, best), hn::Eq(best, best)); }
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::IfThenElse(beats(b, a), b, a); }

HWY_INLINE float sum_of_lanes(Floats values) { return hn::GetLane(hn::SumOfLanes(float_tag, values)); }
HWY_INLINE float max_of_lanes(Floats values) {
  const bool has_nan = !hn::AllFalse(float_tag, hn::IsNaN(values));
  return hn::GetLane(has_nan ? hn::NaN(float_tag) : hn::MaxOfLanes(float_tag, values));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
