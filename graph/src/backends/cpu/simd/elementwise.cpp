#include "backends/cpu/simd/elementwise.h"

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
