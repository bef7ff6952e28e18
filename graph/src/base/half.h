#pragma once

// The two 16-bit formats, as bits. Both round to the nearest value, ties to even.

#include <cstdint>

namespace lamina::half {

constexpr uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
constexpr float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

constexpr uint16_t to_bfloat16(float x) {
  const uint32_t bits = bits_of(x);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FFF;
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
constexpr float from_bfloat16(uint16_t bits) { return float_of(uint32_t{bits} << 16); }

constexpr uint16_t to_float16(float x) {
  const uint32_t sign = bits_of(x) >> 16 & 0x8000, bits = bits_of(x) & 0x7FFFFFFF;
  if (bits > 0x7F800000) return 0x7FFF;
  const float size = float_of(bits);
  if (size >= 65520) return static_cast<uint16_t>(sign | 0x7C00);
  // Next to one half, float32 has the spacing of float16's subnormal numbers, so the sum rounds.
  if (size < 0x1p-14F) return static_cast<uint16_t>(sign | (bits_of(size + 0.5F) - bits_of(0.5F)));
  constexpr uint32_t bias_difference = (127 - 15) << 23;
  return static_cast<uint16_t>(sign | (bits - bias_difference + 0xFFF + (bits >> 13 & 1)) >> 13);
}
constexpr float from_float16(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                   : float_of((exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13);
  return bits >> 15 != 0 ? -size : size;
}

}  // namespace lamina::half
