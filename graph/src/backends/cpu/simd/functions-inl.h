// Highway's functions hold on limited ranges. These extend them to all floats, infinities and NaN included.
#if defined(LAMINA_CPU_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_FUNCTIONS_INL_H
#undef LAMINA_CPU_FUNCTIONS_INL_H
#else
#define LAMINA_CPU_FUNCTIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <array>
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

/// Vectors that take each step of a function together. A long function of a single vector waits for its own results,
/// since the processor does not look far enough ahead to find the next vector's steps.
template <size_t Count, class Vector = Floats>
struct Several {
  // This is no std::array: on Arm, g++ cannot call a vector's constructor from outside Highway's target.
  HWY_INLINE Several() {}  // NOLINT(modernize-use-equals-default)
  template <class... Vectors>
  HWY_INLINE Several(Vector first, Vectors... rest) : vectors{first, rest...} {}

  HWY_INLINE Vector& operator[](size_t index) { return vectors[index]; }
  HWY_INLINE const Vector& operator[](size_t index) const { return vectors[index]; }

  Vector vectors[Count];
};

/// The results of `step(i)` for each i below `Count`.
template <size_t Count, class Step>
HWY_INLINE Several<Count> several(const Step& step) {
  Several<Count> results;
  LAMINA_UNROLL
  for (size_t i = 0; i < Count; ++i) results[i] = step(i);
  return results;
}

template <size_t Count, size_t Terms>
HWY_INLINE Several<Count> polynomial(const Several<Count>& x, const float (&coefficients)[Terms]) {
  Several<Count> sums = several<Count>([&](size_t) HWY_ATTR { return splat(coefficients[0]); });
  LAMINA_UNROLL
  for (size_t term = 1; term < Terms; ++term)
    sums = several<Count>([&](size_t i) HWY_ATTR { return hn::MulAdd(sums[i], x[i], splat(coefficients[term])); });
  return sums;
}

/// 2^x, for an x that is at most 0, or NaN. Results below 1e-38 are 0, and that of 0 is exactly 1.
template <size_t Count>
HWY_INLINE Several<Count> exp2_at_most_0(const Several<Count>& x) {
  const Floats rounder = splat(0x1.8p23F + 127);
  const auto bounded = several<Count>([&](size_t i) HWY_ATTR { return at_least(splat(-127), x[i]); });
  const auto rounded = several<Count>([&](size_t i) HWY_ATTR { return hn::Add(bounded[i], rounder); });
  const auto rest =
      several<Count>([&](size_t i) HWY_ATTR { return hn::Sub(bounded[i], hn::Sub(rounded[i], rounder)); });
  // A minimax fit for |rest| <= 1/2, with a relative error of 9.2e-8.
  const auto powers = polynomial(rest, {0.00132647272F, 0.00967151281F, 0.0555073374F, 0.240222421F, 0.693146978F, 1});
  return several<Count>([&](size_t i) HWY_ATTR {
    const auto scale = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded[i]));
    return hn::Mul(powers[i], hn::BitCast(float_tag, scale));
  });
}

HWY_INLINE Floats exp2_at_most_0(Floats x) { return exp2_at_most_0(Several<1>{x})[0]; }

/// The normal distribution at x: its CDF, and its density times the root of 2 pi.
template <size_t Count>
struct Normal {
  HWY_INLINE explicit Normal(const Several<Count>& x) {
    const auto t =
        several<Count>([&](size_t i) HWY_ATTR { return hn::Div(splat(4), hn::Add(hn::Abs(x[i]), splat(4))); });
    bell = exp2_at_most_0(several<Count>(
        [&](size_t i) HWY_ATTR { return hn::Mul(hn::Mul(x[i], splat(-std::numbers::log2e_v<float> / 2)), x[i]); }));
    // A minimax fit of the tail over the bell, with an error of 7e-9 in the tail.
    const auto ratio = polynomial(
        t, {-0.0914489223F, 0.341063885F, -0.266253862F, 0.280724941F, 0.0248757436F, 0.112232307F, 0.098805915F});
    share = several<Count>([&](size_t i) HWY_ATTR {
      const Floats tail = hn::Mul(hn::Mul(bell[i], t[i]), ratio[i]);
      return hn::IfNegativeThenElse(x[i], tail, hn::Sub(splat(1), tail));
    });
  }

  Several<Count> bell, share;
};

template <size_t Count>
HWY_INLINE Several<Count> gelu(const Several<Count>& x) {
  const Normal normal(x);
  return several<Count>([&](size_t i) HWY_ATTR { return hn::Mul(x[i], normal.share[i]); });
}

template <size_t Count>
HWY_INLINE Several<Count> gelu_derivative(const Several<Count>& x) {
  const Normal normal(x);
  const Floats density = splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
  return several<Count>([&](size_t i)
                            HWY_ATTR { return hn::MulAdd(hn::Mul(x[i], density), normal.bell[i], normal.share[i]); });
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
