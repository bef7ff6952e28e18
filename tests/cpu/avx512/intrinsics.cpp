// The AVX-512 intrinsics that LLVM does not turn into portable vector operations, lane by lane. run.py gives each its
// name from LLVM's. An intrinsic that is missing here fails to link.

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>

using Floats = float __attribute__((vector_size(64)));
using HalfFloats = float __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(64)));
using Bytes = int8_t __attribute__((vector_size(64)));
using Shorts = int16_t __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Longs = int64_t __attribute__((vector_size(64)));

// These two take the place of Highway's own, so that AVX-512 seems to be the machine's only instruction set.
int64_t hwy::SupportedTargets() { return HWY_AVX3; }
void hwy::SetSupportedTargetsForTest(int64_t /*targets*/) {}

#define RETURN_LANES(Vector, value)                                                      \
  Vector result = {};                                                                    \
  for (unsigned i = 0; i < sizeof(result) / sizeof(result[0]); ++i) result[i] = (value); \
  return result

extern "C" {

Floats emulated_max_ps_512(Floats a, Floats b, int /*rounding*/) { RETURN_LANES(Floats, a[i] > b[i] ? a[i] : b[i]); }
Floats emulated_min_ps_512(Floats a, Floats b, int /*rounding*/) { RETURN_LANES(Floats, a[i] < b[i] ? a[i] : b[i]); }
Doubles emulated_max_pd_512(Doubles a, Doubles b, int /*rounding*/) {
  RETURN_LANES(Doubles, a[i] > b[i] ? a[i] : b[i]);
}
Doubles emulated_min_pd_512(Doubles a, Doubles b, int /*rounding*/) {
  RETURN_LANES(Doubles, a[i] < b[i] ? a[i] : b[i]);
}

Floats emulated_vpermi2var_ps_512(Floats a, Ints index, Floats b) {
  RETURN_LANES(Floats, ((index[i] & 16) != 0 ? b : a)[index[i] & 15]);
}

// Each 16 bytes of the result have those of a, and then those of b, narrowed.
Shorts emulated_packssdw_512(Ints a, Ints b) {
  RETURN_LANES(Shorts, std::clamp<int>((i % 8 < 4 ? a : b)[i / 8 * 4 + i % 4], INT16_MIN, INT16_MAX));
}
Bytes emulated_packsswb_512(Shorts a, Shorts b) {
  RETURN_LANES(Bytes, std::clamp<int>((i % 16 < 8 ? a : b)[i / 16 * 8 + i % 8], INT8_MIN, INT8_MAX));
}

Floats emulated_mask_rndscale_ps_512(Floats a, int how, Floats others, uint16_t mask, int /*rounding*/) {
  float (*const modes[])(float) = {nearbyintf, floorf, ceilf, truncf};
  if (how > 15 || (how & 4) != 0) std::abort();
  RETURN_LANES(Floats, (mask >> i & 1) != 0 ? modes[how & 3](a[i]) : others[i]);
}

Ints emulated_mask_cvttps2dq_512(Floats a, Ints others, uint16_t mask, int /*rounding*/) {
  RETURN_LANES(Ints,
               (mask >> i & 1) != 0 ? (std::fabs(a[i]) < 0x1p31F ? static_cast<int32_t>(a[i]) : INT32_MIN) : others[i]);
}

HalfFloats emulated_mask_cvtpd2ps_512(Doubles a, HalfFloats others, uint8_t mask, int /*rounding*/) {
  RETURN_LANES(HalfFloats, (mask >> i & 1) != 0 ? static_cast<float>(a[i]) : others[i]);
}

uint16_t emulated_fpclass_ps_512(Floats a, int classes) {
  // Both kinds of NaN, and the two infinities.
  if ((classes & ~0x18) != 0x81) std::abort();
  uint16_t found = 0;
  for (int i = 0; i < 16; ++i) {
    if (std::isnan(a[i]) || (std::isinf(a[i]) && (classes & (a[i] > 0 ? 0x08 : 0x10)) != 0)) found |= 1 << i;
  }
  return found;
}

Longs emulated_pternlog_q_512(Longs a, Longs b, Longs c, int table) {
  Longs result = {0};
  for (int row = 0; row < 8; ++row) {
    const auto term = [&](Longs input, int bit) { return (row & bit) != 0 ? input : ~input; };
    if ((table >> row & 1) != 0) result |= term(a, 4) & term(b, 2) & term(c, 1);
  }
  return result;
}

Ints emulated_pternlog_d_512(Ints a, Ints b, Ints c, int table) {
  return reinterpret_cast<Ints>(emulated_pternlog_q_512(reinterpret_cast<Longs>(a), reinterpret_cast<Longs>(b),
                                                        reinterpret_cast<Longs>(c), table));
}
}
