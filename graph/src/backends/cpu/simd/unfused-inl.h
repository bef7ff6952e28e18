// Multiply-adds for loops that store a vector for every few of them.
#if defined(LAMINA_CPU_UNFUSED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_UNFUSED_INL_H
#undef LAMINA_CPU_UNFUSED_INL_H
#else
#define LAMINA_CPU_UNFUSED_INL_H
#endif

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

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
