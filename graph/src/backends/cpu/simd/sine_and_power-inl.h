// Sine, cosine and power for all floats. Rare arguments, and instruction sets without a fused multiply-add, are left to
// the C library.
#if defined(LAMINA_CPU_SINE_AND_POWER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_SINE_AND_POWER_INL_H
#undef LAMINA_CPU_SINE_AND_POWER_INL_H
#else
#define LAMINA_CPU_SINE_AND_POWER_INL_H
#endif

#include <array>
#include <cmath>
#include <numbers>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// `result`, but with `function(a, b)` from the C library in the lanes that are not `ordinary`.
HWY_INLINE Floats with_exceptions(Floats result, FloatMask ordinary, Floats a, Floats b,
                                  float (*function)(float, float)) {
  if (HWY_LIKELY(hn::AllTrue(float_tag, ordinary))) return result;
  float first[lanes], second[lanes];
  Whole::store(a, first);
  Whole::store(b, second);
  for (int64_t lane = 0; lane < lanes; ++lane) first[lane] = function(first[lane], second[lane]);
  return hn::IfThenElse(ordinary, result, Whole::load(first));
}

#if HWY_NATIVE_FMA && HWY_HAVE_FLOAT64 && HWY_TARGET != HWY_SCALAR

template <bool IsCosine>
HWY_INLINE Floats sine_or_cosine(Floats x) {
  const hn::RebindToUnsigned<FloatTag> bits_tag;
  // In a float of this size the last bits hold an integer, here the quarter turns. A cosine is one of them ahead.
  const Floats size = hn::Abs(x), rounder = splat(0x1.8p23F + (IsCosine ? 1 : 0));
  const Floats rounded = hn::MulAdd(size, splat(2 * std::numbers::inv_pi_v<float>), rounder);
  const Floats quarters = hn::Sub(rounded, rounder);
  // With pi / 2 in three parts, the rest keeps its relative accuracy next to a root for all sizes below 2^17.
  Floats rest = hn::NegMulAdd(quarters, splat(0x1.921fb6p0F), size);
  rest = hn::NegMulAdd(quarters, splat(-0x1.777a5cp-25F), rest);
  rest = hn::NegMulAdd(quarters, splat(-0x1.ee59dap-50F), rest);
  const Floats square = hn::Mul(rest, rest);
  const Floats sine =
      hn::MulAdd(polynomial(square, {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6}), hn::Mul(square, rest), rest);
  const Floats cosine = polynomial(square, {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1});
  const auto bits = hn::BitCast(bits_tag, rounded);
  const Floats is_odd = hn::BitCast(float_tag, hn::ShiftLeft<31>(bits)),
               is_opposite = hn::BitCast(float_tag, hn::ShiftLeft<30>(bits));
  const Floats sign = hn::And(IsCosine ? is_opposite : hn::Xor(is_opposite, x), hn::SignBit(float_tag));
  return with_exceptions(hn::Xor(hn::IfNegativeThenElse(is_odd, cosine, sine), sign), hn::Lt(size, splat(0x1p17F)), x,
                         x, [](float angle, float) { return IsCosine ? std::cos(angle) : std::sin(angle); });
}

inline constexpr hn::Repartition<double, FloatTag> double_tag;
/// The lanes of a vector of floats, in double precision.
using Doubles = Several<2, hn::Vec<decltype(double_tag)>>;

template <class Step>
HWY_INLINE Doubles in_halves(const Step& step) {
  return {step(0), step(1)};
}
HWY_INLINE Doubles widened(Floats x) {
  return {hn::PromoteTo(double_tag, hn::LowerHalf(x)),
          hn::PromoteTo(double_tag, hn::UpperHalf(hn::Half<FloatTag>(), x))};
}
HWY_INLINE auto splat_double(double value) { return hn::Set(double_tag, value); }

template <size_t Terms>
HWY_INLINE Doubles series(const Doubles& x, const double (&coefficients)[Terms]) {
  Doubles sums = in_halves([&](int) HWY_ATTR { return splat_double(coefficients[0]); });
  LAMINA_UNROLL
  for (size_t term = 1; term < Terms; ++term)
    sums = in_halves([&](int i) HWY_ATTR { return hn::MulAdd(sums[i], x[i], splat_double(coefficients[term])); });
  return sums;
}

/// The logarithm of a finite x that is not negative, with a relative error of 5e-11.
HWY_INLINE Doubles precise_log(Floats x) {
  // x = 2^exponent * fraction, with the fraction between the roots of 1/2 and 2.
  const hn::RebindToSigned<FloatTag> int_tag;
  const auto bits = hn::BitCast(int_tag, x);
  const auto whole = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(int_tag, splat(std::numbers::sqrt2_v<float> / 2))));
  const Doubles fraction = widened(hn::BitCast(float_tag, hn::Sub(bits, hn::ShiftLeft<23>(whole))));
  const Doubles exponent = widened(
      hn::IfThenElse(hn::Lt(x, splat(0x1p-126F)), hn::Neg(hn::Inf(float_tag)), hn::ConvertTo(float_tag, whole)));
  // log(fraction) = 2 atanh(z)
  const Doubles z = in_halves([&](int i) HWY_ATTR {
    return hn::Div(hn::Sub(fraction[i], splat_double(1)), hn::Add(fraction[i], splat_double(1)));
  });
  const Doubles sums = series(in_halves([&](int i) HWY_ATTR { return hn::Mul(z[i], z[i]); }),
                              {2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2});
  return in_halves(
      [&](int i) HWY_ATTR { return hn::MulAdd(sums[i], z[i], hn::Mul(exponent[i], splat_double(std::numbers::ln2))); });
}

/// exp(x), with a relative error of 3e-10 before it is rounded to floats.
HWY_INLINE Floats rounded_exp(const Doubles& x) {
  const auto rounder = splat_double(0x1.8p52 + 1023);
  const Doubles bounded =
      in_halves([&](int i) HWY_ATTR { return hn::Min(hn::Max(x[i], splat_double(-200)), splat_double(200)); });
  const Doubles rounded =
      in_halves([&](int i) HWY_ATTR { return hn::MulAdd(bounded[i], splat_double(std::numbers::log2e), rounder); });
  const Doubles rest = in_halves([&](int i) HWY_ATTR {
    return hn::NegMulAdd(hn::Sub(rounded[i], rounder), splat_double(std::numbers::ln2), bounded[i]);
  });
  const Doubles sums = series(rest, {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1});
  const auto half = [&](int i) HWY_ATTR {
    const auto scale = hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<decltype(double_tag)>(), rounded[i]));
    return hn::DemoteTo(hn::Half<FloatTag>(), hn::Mul(sums[i], hn::BitCast(double_tag, scale)));
  };
  return hn::Combine(float_tag, half(1), half(0));
}

/// exp(b log |a|) in double precision, so that a power which is a float comes out exactly.
HWY_INLINE Floats power(Floats a, Floats b) {
  const Doubles logarithm = precise_log(hn::Abs(a)), exponent = widened(b);
  const Doubles product = in_halves([&](int i) HWY_ATTR { return hn::Mul(logarithm[i], exponent[i]); });
  const Floats result = hn::IfThenElse(hn::Eq(b, zeros()), splat(1), rounded_exp(product));
  const Floats half = hn::Mul(b, splat(0.5F));
  const Floats of_whole = hn::IfThenElse(hn::Eq(half, hn::Floor(half)), result, hn::CopySign(result, a));
  const Floats of_fraction = hn::IfThenElse(hn::Lt(a, zeros()), hn::NaN(float_tag), result);
  return with_exceptions(hn::IfThenElse(hn::Eq(b, hn::Floor(b)), of_whole, of_fraction),
                         hn::And(hn::IsFinite(a), hn::IsFinite(b)), a, b,
                         [](float x, float y) { return std::pow(x, y); });
}

#else

template <bool IsCosine>
HWY_INLINE Floats sine_or_cosine(Floats x) {
  return with_exceptions(x, hn::FirstN(float_tag, 0), x, x,
                         [](float angle, float) { return IsCosine ? std::cos(angle) : std::sin(angle); });
}
HWY_INLINE Floats power(Floats a, Floats b) {
  return with_exceptions(a, hn::FirstN(float_tag, 0), a, b, [](float x, float y) { return std::pow(x, y); });
}

#endif

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
