// The methods that have an instruction for a step's dot product, and the portable one.

#include <cstring>

#include "backends/cpu/int8/gemm.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

// NOLINTBEGIN(readability-duplicate-include)
namespace lamina::cpu::int8 {
namespace {

namespace portable {
#define LAMINA_DOT_TARGET
using Sums = uint32_t __attribute__((vector_size(16)));
constexpr int tile_vectors = 2;
/// Two products of a row's and a column's values fit 16 bits.
inline Sums add_dots(Sums sums, Sums columns, Sums row) {
  using Halves = int16_t __attribute__((vector_size(16)));
  using UnsignedHalves = uint16_t __attribute__((vector_size(16)));
  using Signed = int32_t __attribute__((vector_size(16)));
  const auto odd = [](auto values) { return reinterpret_cast<Halves>(values) >> 8; };
  const auto even = [&](Sums values) { return odd(reinterpret_cast<UnsignedHalves>(values) << 8); };
  const auto pairs = reinterpret_cast<Sums>(even(columns) * even(row) + odd(columns) * odd(row));
  return sums + reinterpret_cast<Sums>((reinterpret_cast<Signed>(pairs << 16) >> 16) +
                                       (reinterpret_cast<Signed>(pairs) >> 16));
}
#include "backends/cpu/int8/dot_tiles-inl.h"
}  // namespace portable

#if defined(__x86_64__)

namespace avx_vnni {
#define LAMINA_DOT_TARGET __attribute__((target("avx2,avxvnni")))
using Sums = uint32_t __attribute__((vector_size(32)));
// With the columns and a row, twelve sums take all 16 registers.
constexpr int tile_vectors = 3;
LAMINA_DOT_TARGET inline Sums add_dots(Sums sums, Sums columns, Sums row) {
  return reinterpret_cast<Sums>(_mm256_dpbusd_avx_epi32(
      reinterpret_cast<__m256i>(sums), reinterpret_cast<__m256i>(columns), reinterpret_cast<__m256i>(row)));
}
#include "backends/cpu/int8/dot_tiles-inl.h"
}  // namespace avx_vnni

namespace avx512_vnni {
#define LAMINA_DOT_TARGET __attribute__((target("avx512f,avx512vnni")))
using Sums = uint32_t __attribute__((vector_size(64)));
constexpr int tile_vectors = 4;
LAMINA_DOT_TARGET inline Sums add_dots(Sums sums, Sums columns, Sums row) {
  return reinterpret_cast<Sums>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sums), reinterpret_cast<__m512i>(columns),
                                                    reinterpret_cast<__m512i>(row)));
}
#include "backends/cpu/int8/dot_tiles-inl.h"
}  // namespace avx512_vnni

/// clang 14's __builtin_cpu_supports does not know this name.
bool has_avx_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __builtin_cpu_supports("avx2") && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax >> 4 & 1) != 0;
}

#elif defined(__aarch64__)

namespace sdot {
#define LAMINA_DOT_TARGET
using Sums = uint32_t __attribute__((vector_size(16)));
constexpr int tile_vectors = 4;
/// clang 14 has the intrinsic only where the whole build may use it.
inline Sums add_dots(Sums sums, Sums columns, Sums row) {
  asm(
#ifndef __ARM_FEATURE_DOTPROD
      ".arch armv8.2-a+dotprod\n"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums)
      : "w"(columns), "w"(row));
  return sums;
}
#include "backends/cpu/int8/dot_tiles-inl.h"
}  // namespace sdot

#endif

}  // namespace
// NOLINTEND(readability-duplicate-include)

std::vector<const Method*> usable_methods() {
  std::vector<const Method*> methods;
#if defined(__x86_64__)
  static constexpr Method wide{"AVX-512 VNNI", true, start_from_offset, nullptr, avx512_vnni::multiply};
  static constexpr Method narrow{"AVX-VNNI", true, start_from_offset, nullptr, avx_vnni::multiply};
  // In a virtual machine, asking the processor takes microseconds.
  static const bool has_narrow = has_avx_vnni();
  if (__builtin_cpu_supports("avx512vnni")) methods.push_back(&wide);
  if (has_narrow) methods.push_back(&narrow);
  if (__builtin_cpu_supports("avx2")) methods.push_back(&avx2_method);
#elif defined(__aarch64__)
  static constexpr Method arm{"sdot", false, start_from_zero, nullptr, sdot::multiply};
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) methods.push_back(&arm);
#endif
  static constexpr Method plain{"portable", false, start_from_zero, nullptr, portable::multiply};
  methods.push_back(&plain);
  return methods;
}

}  // namespace lamina::cpu::int8
