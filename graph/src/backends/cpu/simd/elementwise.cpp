#include "backends/cpu/simd/elementwise.h"

#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats negative(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sign(Floats x) { return hn::IfThenElse(hn::Gt(hn::Abs(x), zeros()), hn::CopySign(splat(1), x), x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return hn::Div(splat(1), hn::Sqrt(x)); }
HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::Neg(maximum(hn::Neg(a), hn::Neg(b))); }

/// Beyond these bounds, subtracting 1 loses nothing.
HWY_INLINE Floats expm1(Floats x) {
  const Floats near_zero = hn::Expm1(float_tag, confined(x, -1, 1));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(1)), near_zero, hn::Sub(exp(x), splat(1)));
}

/// The Maclaurin series below 1. Above, Abramowitz and Stegun's formula 7.1.26, whose error is under 1.5e-7.
HWY_INLINE Floats erf(Floats x) {
  const Floats size = hn::Abs(x), square = hn::Mul(x, x);
  const Floats series = polynomial(square, {-1.0F / 6894720, 1.0F / 685440, -1.0F / 75600, 1.0F / 9360, -1.0F / 1320,
                                            1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1});
  const Floats t = hn::Div(splat(1), hn::MulAdd(size, splat(0.3275911F), splat(1)));
  const Floats tail = polynomial(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0});
  return hn::IfThenElse(hn::Lt(size, splat(1)),
                        hn::Mul(hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>)), series),
                        hn::CopySign(hn::NegMulAdd(tail, Decay(hn::Neg(square)).exp(), splat(1)), x));
}

/// The normal distribution at x: its CDF, and its density times the root of 2 pi.
struct Normal {
  HWY_INLINE explicit Normal(Floats x) : bell(Decay(hn::Mul(hn::Mul(x, splat(-0.5F)), x)).exp()) {
    // A minimax fit of the tail over the bell, with an error of 7e-9 in the tail.
    const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.25F), splat(1)));
    const Floats ratio = polynomial(
        t, {-0.0914489223F, 0.341063885F, -0.266253862F, 0.280724941F, 0.0248757436F, 0.112232307F, 0.098805915F});
    const Floats tail = hn::Mul(hn::Mul(bell, t), ratio);
    share = hn::IfThenElse(hn::Lt(x, zeros()), tail, hn::Sub(splat(1), tail));
  }

  Floats bell, share;
};

HWY_INLINE Floats gelu(Floats x) { return hn::Mul(x, Normal(x).share); }
HWY_INLINE Floats gelu_grad(Floats x, Floats dy) {
  const Normal normal(x);
  const Floats scaled = hn::Mul(x, splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>));
  return hn::Mul(dy, hn::MulAdd(scaled, normal.bell, normal.share));
}

HWY_INLINE Floats unchanged(Floats x) { return x; }
HWY_INLINE Floats equal(Floats a, Floats b) { return hn::IfThenElseZero(hn::Eq(a, b), splat(1)); }
HWY_INLINE Floats less(Floats a, Floats b) { return hn::IfThenElseZero(hn::Lt(a, b), splat(1)); }
HWY_INLINE Floats less_equal(Floats a, Floats b) { return hn::IfThenElseZero(hn::Le(a, b), splat(1)); }

template <Floats (*Function)(Floats)>
HWY_FLATTEN void unary(const Strip& strip) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    float* y = strip.arrays[0].row<float>(row);
    const float* x = strip.arrays[1].row<float>(row);
    for_each_vector(strip.columns,
                    [&](int64_t i, auto access) HWY_ATTR { access.store(Function(access.load(x + i)), y + i); });
  }
}

template <Floats (*Function)(Floats, Floats)>
HWY_FLATTEN void binary(const Strip& strip) {
  const bool repeats_a = strip.arrays[1].column_stride == 0;
  const bool repeats_b = strip.arrays[2].column_stride == 0;
  for (int64_t row = 0; row < strip.rows; ++row) {
    float* y = strip.arrays[0].row<float>(row);
    const float* a = strip.arrays[1].row<float>(row);
    const float* b = strip.arrays[2].row<float>(row);
    for_each_vector(strip.columns, [&](int64_t i, auto access) HWY_ATTR {
      access.store(Function(repeats_a ? splat(*a) : access.load(a + i), repeats_b ? splat(*b) : access.load(b + i)),
                   y + i);
    });
  }
}

void where(const Strip& strip) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    float* y = strip.arrays[0].row<float>(row);
    const float* truths = strip.arrays[1].row<float>(row);
    const float *a = strip.arrays[2].row<float>(row), *b = strip.arrays[3].row<float>(row);
    for_each_vector(strip.columns, [&](int64_t i, auto access) HWY_ATTR {
      access.store(hn::IfThenElse(hn::Eq(access.load(truths + i), zeros()), access.load(b + i), access.load(a + i)),
                   y + i);
    });
  }
}

VectorFunction find_function(std::string_view op) {
  constexpr int64_t cheap = cheap_vector_cycles, costly = vector_math_cycles;
  static constexpr std::pair<std::string_view, VectorFunction> functions[] = {
      {"negative", {unary<negative>, cheap}},
      {"abs", {unary<absolute>, cheap}},
      {"sign", {unary<sign>, cheap}},
      {"relu", {unary<relu>, cheap}},
      {"cast", {unary<unchanged>, cheap}},
      {"sqrt", {unary<sqrt>, costly}},
      {"rsqrt", {unary<rsqrt>, costly}},
      {"exp", {unary<exp>, costly}},
      {"expm1", {unary<expm1>, costly}},
      {"erf", {unary<erf>, costly}},
      {"log", {unary<log>, costly}},
      {"tanh", {unary<tanh>, costly}},
      {"sigmoid", {unary<sigmoid>, costly}},
      {"softplus", {unary<softplus>, costly}},
      {"gelu", {unary<gelu>, costly}},
      {"add", {binary<add>, cheap}},
      {"subtract", {binary<subtract>, cheap}},
      {"multiply", {binary<multiply>, cheap}},
      {"divide", {binary<divide>, cheap}},
      {"maximum", {binary<maximum>, cheap}},
      {"minimum", {binary<minimum>, cheap}},
      {"relu_grad", {binary<relu_grad>, cheap}},
      {"equal", {binary<equal>, cheap}},
      {"less", {binary<less>, cheap}},
      {"less_equal", {binary<less_equal>, cheap}},
      {"gelu_grad", {binary<gelu_grad>, costly}},
      {"where", {where, cheap}},
  };
  for (const auto& [name, function] : functions) {
    if (name == op) return function;
  }
  return {};
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_function);
VectorFunction vector_function(std::string_view op) { return HWY_DYNAMIC_DISPATCH(find_function)(op); }

}  // namespace lamina::cpu
#endif
