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

/// The highest power comes first.
HWY_INLINE Floats polynomial(Floats x, std::initializer_list<float> coefficients) {
  Floats sum = zeros();
  for (const float coefficient : coefficients) sum = hn::MulAdd(sum, x, splat(coefficient));
  return sum;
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
                        hn::CopySign(hn::NegMulAdd(tail, exp(hn::Neg(square)), splat(1)), x));
}

template <Floats (*Function)(Floats)>
void unary(const Strip& strip) {
  for (int64_t row = 0; row < strip.rows; ++row) {
    float* y = strip.arrays[0].row<float>(row);
    const float* x = strip.arrays[1].row<float>(row);
    for_each_vector(strip.columns,
                    [&](int64_t i, auto access) HWY_ATTR { access.store(Function(access.load(x + i)), y + i); });
  }
}

template <Floats (*Function)(Floats, Floats)>
void binary(const Strip& strip) {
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

StripFunction find_function(std::string_view op) {
  static constexpr std::pair<std::string_view, StripFunction> functions[] = {
      {"negative", unary<negative>},
      {"abs", unary<absolute>},
      {"sign", unary<sign>},
      {"relu", unary<relu>},
      {"sqrt", unary<sqrt>},
      {"rsqrt", unary<rsqrt>},
      {"exp", unary<exp>},
      {"expm1", unary<expm1>},
      {"erf", unary<erf>},
      {"log", unary<log>},
      {"tanh", unary<tanh>},
      {"sigmoid", unary<sigmoid>},
      {"softplus", unary<softplus>},
      {"add", binary<add>},
      {"subtract", binary<subtract>},
      {"multiply", binary<multiply>},
      {"divide", binary<divide>},
      {"maximum", binary<maximum>},
      {"minimum", binary<minimum>},
      {"relu_grad", binary<relu_grad>},
  };
  for (const auto& [name, function] : functions) {
    if (name == op) return function;
  }
  return nullptr;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_function);
StripFunction vector_function(std::string_view op) { return HWY_DYNAMIC_DISPATCH(find_function)(op); }

}  // namespace lamina::cpu
#endif
