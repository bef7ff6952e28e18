#include "backends/cpu/simd/elementwise.h"

#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"
#include "backends/cpu/simd/sine_and_power-inl.h"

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

HWY_INLINE Floats floor(Floats x) { return hn::Floor(x); }

/// The second term makes up for what rounding 1 + x has lost.
HWY_INLINE Floats log1p(Floats x) {
  const Floats sum = hn::Add(x, splat(1)), lost = hn::Div(hn::Sub(x, hn::Sub(sum, splat(1))), sum);
  return hn::IfThenElse(hn::Eq(sum, splat(1)), x, hn::Add(log(sum), hn::IfThenZeroElse(hn::IsNaN(lost), lost)));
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

/// GELU of `Count` vectors from column `first` on; or, with a second input, its gradient.
template <bool IsGradient, size_t Count, class Access>
HWY_INLINE void gelu_vectors(const Strip& strip, int64_t row, int64_t first, Access access) {
  const auto load = [&](int input) HWY_ATTR {
    const float* values = strip.arrays[input].row<float>(row);
    if (IsGradient && strip.arrays[input].column_stride == 0)
      return several<Count>([&](size_t) HWY_ATTR { return splat(*values); });
    return several<Count>([&](size_t i) HWY_ATTR { return access.load(values + first + i * lanes); });
  };
  Several<Count> results = IsGradient ? gelu_derivative(load(1)) : gelu(load(1));
  if constexpr (IsGradient) {
    const Several<Count> dy = load(2);
    results = several<Count>([&](size_t i) HWY_ATTR { return hn::Mul(dy[i], results[i]); });
  }
  LAMINA_UNROLL
  for (size_t i = 0; i < Count; ++i) access.store(results[i], strip.arrays[0].row<float>(row) + first + i * lanes);
}

template <bool IsGradient>
HWY_FLATTEN void gelu_strip(const Strip& arrays) {
  // More vectors would not fit AVX2's registers.
  constexpr int64_t together = 4;
  const Strip strip = arrays;
  for (int64_t row = 0; row < strip.rows; ++row) {
    int64_t first = 0;
    for (; first + together * lanes <= strip.columns; first += together * lanes)
      gelu_vectors<IsGradient, together>(strip, row, first, Whole{});
    for (; first < strip.columns; first += lanes)
      gelu_vectors<IsGradient, 1>(strip, row, first, WholeOrPart{strip.columns - first});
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
      {"floor", {unary<floor>, cheap}},
      {"sqrt", {unary<sqrt>, costly}},
      {"rsqrt", {unary<rsqrt>, costly}},
      {"exp", {unary<exp>, costly}},
      {"expm1", {unary<expm1>, costly}},
      {"erf", {unary<erf>, costly}},
      {"log", {unary<log>, costly}},
      {"log1p", {unary<log1p>, costly}},
      {"sin", {unary<sine_or_cosine<false>>, costly}},
      {"cos", {unary<sine_or_cosine<true>>, costly}},
      {"tanh", {unary<tanh>, costly}},
      {"sigmoid", {unary<sigmoid>, costly}},
      {"softplus", {unary<softplus>, costly}},
      {"gelu", {gelu_strip<false>, costly}},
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
      {"gelu_grad", {gelu_strip<true>, costly}},
      {"power", {binary<power>, 4 * costly}},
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
