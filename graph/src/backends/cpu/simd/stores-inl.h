// Help for loops that store a vector for every few multiply-adds.
#if defined(LAMINA_CPU_STORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_STORES_INL_H
#undef LAMINA_CPU_STORES_INL_H
#else
#define LAMINA_CPU_STORES_INL_H
#endif

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// Prefetches a line that is about to be written. If another core has it, a plain prefetch would only share it.
HWY_INLINE void prefetch_for_store(const float* array, int64_t index) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Highway's targets leave this instruction out. The processors with AVX2 that lack it ignore it.
  asm volatile("prefetchw (%0,%1,4)" : : "r"(array), "r"(index));
#else
  prefetch(array, index);
#endif
}

// On Zen 3 a vector store stalls fused multiply-adds, but neither multiplications nor additions, which have units of
// their own. Twelve terms and six stores were measured at 11.6 cycles fused, and at 8 apart.
HWY_INLINE Floats plus_product(Floats a, Floats b, Floats c) {
  return HWY_TARGET == HWY_AVX2 ? hn::Add(c, hn::Mul(a, b)) : hn::MulAdd(a, b, c);
}
HWY_INLINE Floats minus_product(Floats a, Floats b, Floats c) {
  return HWY_TARGET == HWY_AVX2 ? hn::Sub(c, hn::Mul(a, b)) : hn::NegMulAdd(a, b, c);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
