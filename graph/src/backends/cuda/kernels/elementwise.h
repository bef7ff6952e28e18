#pragma once

// One function for each elementwise op, under its name. ops/elementwise.h says what they do.

#include "prelude.h"

namespace op {

/// The type in which arithmetic is defined even where it overflows.
inline float wrapping(float x) { return x; }
inline double wrapping(double x) { return x; }
inline unsigned wrapping(bool x) { return x; }
inline unsigned wrapping(int x) { return x; }
inline Uint64 wrapping(Int64 x) { return x; }

template <class T>
inline bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

#define LAMINA_MATH(name, in_float, in_double)       \
  inline float name(float x) { return in_float(x); } \
  inline double name(double x) { return ::in_double(x); }
LAMINA_MATH(abs, fabsf, fabs)
LAMINA_MATH(floor, floorf, floor)
LAMINA_MATH(sqrt, sqrtf, sqrt)
LAMINA_MATH(rsqrt, rsqrtf, rsqrt)
LAMINA_MATH(exp, expf, exp)
LAMINA_MATH(expm1, expm1f, expm1)
LAMINA_MATH(erf, erff, erf)
LAMINA_MATH(log, logf, log)
LAMINA_MATH(log1p, log1pf, log1p)
LAMINA_MATH(sin, sinf, sin)
LAMINA_MATH(cos, cosf, cos)
LAMINA_MATH(tanh, tanhf, tanh)
#undef LAMINA_MATH

inline float power(float a, float b) { return powf(a, b); }
inline double power(double a, double b) { return pow(a, b); }
/// The compiler fuses no others, so that a value has the same bits in every kernel that computes it.
inline float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
inline double multiply_add(double a, double b, double c) { return fma(a, b, c); }

#define LAMINA_UNARY(name, formula) \
  template <class T>                \
  inline T name(T x) {              \
    return static_cast<T>(formula); \
  }
LAMINA_UNARY(negative, -wrapping(x))
LAMINA_UNARY(abs, x < T{} ? negative(x) : x)
LAMINA_UNARY(sign, x > T{} ? static_cast<T>(1) : (x < T{} ? static_cast<T>(-1) : x))
LAMINA_UNARY(relu, x <= T{} ? T{} : x)
LAMINA_UNARY(sigmoid, 1 / (1 + exp(-x)))
LAMINA_UNARY(softplus, (x > 0 ? x : 0) + log1p(exp(-abs(x))))
#undef LAMINA_UNARY

#define LAMINA_BINARY(Result, name, formula) \
  template <class T>                         \
  inline Result name(T a, T b) {             \
    return static_cast<Result>(formula);     \
  }
LAMINA_BINARY(T, add, wrapping(a) + wrapping(b))
LAMINA_BINARY(T, subtract, wrapping(a) - wrapping(b))
LAMINA_BINARY(T, multiply, wrapping(a) * wrapping(b))
LAMINA_BINARY(T, divide, a / b)
LAMINA_BINARY(T, maximum, a >= b || is_nan(a) ? a : b)
LAMINA_BINARY(T, minimum, a <= b || is_nan(a) ? a : b)
LAMINA_BINARY(T, relu_grad, a <= 0 ? 0 : b)
LAMINA_BINARY(bool, equal, a == b)
LAMINA_BINARY(bool, less, a < b)
LAMINA_BINARY(bool, less_equal, a <= b)
#undef LAMINA_BINARY

template <class T>
inline T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
inline T lowest() {
  return static_cast<T>(-float_of(0x7F800000));
}
template <>
inline int lowest<int>() {
  return -0x7FFFFFFF - 1;
}
template <>
inline Int64 lowest<Int64>() {
  return -0x7FFFFFFFFFFFFFFF - 1;
}
template <>
inline bool lowest<bool>() {
  return false;
}

/// From a float to an integer: it saturates, and NaN becomes 0.
template <class To, class From>
inline To truncate(From x) {
  if (is_nan(x)) return 0;
  if (x <= static_cast<From>(lowest<To>())) return lowest<To>();
  return x >= -static_cast<From>(lowest<To>()) ? -(lowest<To>() + 1) : static_cast<To>(x);
}

template <class Byte, class From>
inline Byte truncate_to_byte(From x) {
  constexpr int low = static_cast<Byte>(-1) < 0 ? -128 : 0;
  return static_cast<Byte>(minimum(maximum(truncate<int>(x), low), low + 255));
}

inline Half pack_float16(float x) { return to_float16(x); }
inline float unpack_float16(Half bits) { return from_float16(bits); }
inline Half pack_bfloat16(float x) { return bits_of(nearest_bfloat16(x)) >> 16; }
inline float unpack_bfloat16(Half bits) { return float_of(static_cast<unsigned>(bits) << 16); }

/// The number that philox.h gives an element.
inline float random_uniform(Uint64 seed, Uint64 counter, Uint64 element) {
  const Uint64 number = element / 64 * 16 + element % 16;
  unsigned a = number, b = number >> 32, c = counter, d = counter >> 32, key0 = seed, key1 = seed >> 32;
  LAMINA_UNROLL
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const Uint64 product0 = Uint64{0xD2511F53} * a, product1 = Uint64{0xCD9E8D57} * c;
    a = static_cast<unsigned>(product1 >> 32) ^ b ^ key0;
    b = product1;
    c = static_cast<unsigned>(product0 >> 32) ^ d ^ key1;
    d = product0;
  }
  const unsigned word = element % 64 / 16, bits = word < 2 ? (word == 0 ? a : b) : (word == 2 ? c : d);
  return static_cast<float>(bits >> 8) * 0x1p-24F;
}

}  // namespace op
