#pragma once

// The files in this folder are the GPU's code. NVRTC compiles them at run time, with every function a device function,
// together with a few generated lines that hold a kernel's shapes and formulas. They include only each other
// and ops/text_hashes.h. Tests compile the same text for the host, after a header that stands in for the first block
// below.

#ifdef __CUDACC_RTC__
#define LAMINA_UNROLL _Pragma("unroll")
#define LAMINA_UNROLL_BY_16 _Pragma("unroll 16")
#define LAMINA_UNROLL_NEVER _Pragma("unroll 1")
template <int count>
struct Arguments {
  void* at[count];
};
/// From sm_90 on, a kernel is started while the one before it still runs, which hides the time that a launch takes.
inline void wait_for_last_kernel() {
#ifdef LAMINA_STARTS_EARLY
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#define LAMINA_KERNEL(name, threads, count, run)                                                                  \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Arguments<count> given) { \
    wait_for_last_kernel();                                                                                       \
    run(given.at);                                                                                                \
  }
inline unsigned thread() { return threadIdx.x; }
inline unsigned block() { return blockIdx.x; }
inline void barrier() { __syncthreads(); }
/// The value of the thread whose number differs from this one's by `mask`, below 32. All the block's threads call it.
template <class T>
inline T shuffled(const T& own, unsigned mask) {
  unsigned words[(sizeof(T) + 3) / 4];
  memcpy(words, &own, sizeof(T));
  LAMINA_UNROLL
  for (unsigned& word : words) word = __shfl_xor_sync(~0U, word, mask);
  T other;
  memcpy(&other, words, sizeof(T));
  return other;
}
/// A quotient that may be off in its last two bits.
inline float rough_quotient(float a, float b) { return __fdividef(a, b); }
inline unsigned bits_of(float x) { return __float_as_uint(x); }
inline float float_of(unsigned bits) { return __uint_as_float(bits); }
inline double double_of(unsigned long long bits) { return __longlong_as_double(bits); }
inline unsigned short to_float16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
inline float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
#endif

/// The nearest bfloat16, as a float.
inline float nearest_bfloat16(float x) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
  // The form for a pair is four times as fast as that for one value.
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0F));
  return float_of(bits);
#else
  const bool is_nan = (bits_of(x) & 0x7FFFFFFFU) > 0x7F800000U;
  return float_of(is_nan ? 0x7FFF0000U : (bits_of(x) + 0x7FFF + (bits_of(x) >> 16 & 1)) & 0xFFFF0000U);
#endif
}

using Int64 = long long;
using Uint64 = unsigned long long;
using Half = unsigned short;

/// A kernel's arguments: its inputs, its outputs, its scratch memory, and then any numbers and tables.
using Pointers = void* const*;

template <class T>
inline T* at(Pointers p, int slot) {
  return static_cast<T*>(p[slot]);
}
inline Uint64 number(Pointers p, int slot) { return reinterpret_cast<Uint64>(p[slot]); }

template <class T>
constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

/// Neighbouring elements that are read or written at once, up to 16 bytes in an instruction.
template <class T, unsigned width>
struct alignas(sizeof(T) * width < 16 ? sizeof(T) * width : 16) Pack {
  T at[width];
};
/// `first` and the size of the array are multiples of `width`.
template <class T, unsigned width, class Index>
inline Pack<T, width>& pack_at(Pointers p, int slot, Index first) {
  return *reinterpret_cast<Pack<T, width>*>(at<T>(p, slot) + first);
}

/// `index` if it is below `limit`. Else 0, and the host finds the position and the index at `fault`.
inline unsigned checked(int index, Int64 limit, Uint64 position, Uint64* fault) {
  if (index >= 0 && index < limit) return index;
  *fault = (position % 0xFFFFFFFFU + 1) << 32 | static_cast<unsigned>(index);
  return 0;
}
