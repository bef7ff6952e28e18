// Highway's functions hold on limited ranges. These extend them to all floats, infinities and NaN included.
#if defined(LAMINA_CPU_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_FUNCTIONS_INL_H
#undef LAMINA_CPU_FUNCTIONS_INL_H
#else
#define LAMINA_CPU_FUNCTIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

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
/// Evaluates a polynomial by Horner's rule. The coefficient of the highest power comes first.
template <size_t Count>
HWY_INLINE Floats polynomial(Floats x, const float (&coefficients)[Count]) {
  Floats sum = splat(coefficients[0]);
  LAMINA_UNROLL
  for (size_t i = 1; i < Count; ++i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

/// exp(x) = scale * (1 + excess), for an x that is at most 0, or NaN. Results below 1e-38 are 0.
struct Decay {
  HWY_INLINE explicit Decay(Floats x) {
    // In a float of this size the last bits hold an integer, here the exponent with its bias.
    const Floats rounder = splat(0x1.8p23F + 127);
    const Floats bounded = at_least(splat(-88), x);
    const Floats rounded = hn::MulAdd(bounded, splat(std::numbers::log2e_v<float>), rounder);
    const Floats halvings = hn::Sub(rounded, rounder);
    // ln 2 in two parts, the first so short that its multiples are exact.
    const Floats rest =
        hn::NegMulAdd(halvings, splat(1.42860682e-6F), hn::NegMulAdd(halvings, splat(0x1.62e4p-1F), bounded));
    // A minimax fit for |rest| <= ln 2 / 2, with a relative error of 1.3e-8.
    const Floats higher = polynomial(rest, {0.00138825099F, 0.00836658034F, 0.0416672018F, 0.166665432F, 0.499999981F});
    excess = hn::MulAdd(higher, hn::Mul(rest, rest), rest);
    scale = hn::BitCast(float_tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded)));
  }
  HWY_INLINE Floats exp() const { return hn::MulAdd(scale, excess, scale); }
  HWY_INLINE Floats expm1() const { return hn::MulAdd(scale, excess, hn::Sub(scale, splat(1))); }

  Floats scale, excess;
};

/// 2^x, for an x that is at most 0, or NaN. Results below 1e-38 are 0, and that of 0 is exactly 1.
HWY_INLINE Floats exp2_at_most_0(Floats x) {
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats bounded = at_least(splat(-127), x), rounded = hn::Add(bounded, rounder);
  const Floats rest = hn::Sub(bounded, hn::Sub(rounded, rounder));
  // A minimax fit for |rest| <= 1/2, with a relative error of 9.2e-8.
  const Floats power = polynomial(rest, {0.00132647272F, 0.00967151281F, 0.0555073374F, 0.240222421F, 0.693146978F, 1});
  return hn::Mul(power,
                 hn::BitCast(float_tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded))));
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats less_one = Decay(hn::Mul(hn::Abs(x), splat(-2))).expm1();
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, splat(2))), x);
}

HWY_INLINE Floats log(Floats x) {
  const Floats infinity = hn::Inf(float_tag);
  const FloatMask ordinary = hn::And(hn::Gt(x, zeros()), hn::Lt(x, infinity));
  Floats special = hn::IfThenElse(hn::Eq(x, infinity), infinity, hn::NaN(float_tag));
  special = hn::IfThenElse(hn::Eq(x, zeros()), hn::Neg(infinity), special);
  return hn::IfThenElse(ordinary, hn::Log(float_tag, hn::IfThenElse(ordinary, x, splat(1))), special);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = Decay(hn::Neg(hn::Abs(x))).exp();
  return hn::Div(hn::IfThenElse(hn::Ge(x, zeros()), splat(1), small), hn::Add(splat(1), small));
}

HWY_INLINE Floats softplus(Floats x) {
  return hn::Add(relu(x), hn::Log1p(float_tag, hn::Exp(float_tag, confined(hn::Neg(hn::Abs(x)), -105, 0))));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
