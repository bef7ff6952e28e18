// Highway's functions hold on limited ranges. These extend them to all floats, infinities and NaN included.
#if defined(LAMINA_CPU_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_FUNCTIONS_INL_H
#undef LAMINA_CPU_FUNCTIONS_INL_H
#else
#define LAMINA_CPU_FUNCTIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// `x` within the bounds, and `low` for NaN.
HWY_INLINE Floats confined(Floats x, float low, float high) {
  return hn::IfThenElse(hn::Gt(x, splat(low)), hn::Min(x, splat(high)), splat(low));
}
HWY_INLINE Floats keeping_nan(Floats x, Floats result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

/// At these bounds the result is already 0 or infinite.
HWY_INLINE Floats exp(Floats x) { return keeping_nan(x, hn::Exp(float_tag, confined(x, -105, 104))); }
/// Beyond 10, tanh rounds to 1.
HWY_INLINE Floats tanh(Floats x) { return keeping_nan(x, hn::Tanh(float_tag, confined(x, -20, 20))); }

HWY_INLINE Floats log(Floats x) {
  const Floats infinity = hn::Inf(float_tag);
  const FloatMask ordinary = hn::And(hn::Gt(x, zeros()), hn::Lt(x, infinity));
  Floats special = hn::IfThenElse(hn::Eq(x, infinity), infinity, hn::NaN(float_tag));
  special = hn::IfThenElse(hn::Eq(x, zeros()), hn::Neg(infinity), special);
  return hn::IfThenElse(ordinary, hn::Log(float_tag, hn::IfThenElse(ordinary, x, splat(1))), special);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Ge(x, zeros()), splat(1), small), hn::Add(splat(1), small));
}

HWY_INLINE Floats softplus(Floats x) {
  return hn::Add(relu(x), hn::Log1p(float_tag, hn::Exp(float_tag, confined(hn::Neg(hn::Abs(x)), -105, 0))));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
