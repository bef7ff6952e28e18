#pragma once

// The files in this folder are the GPU's code. NVRTC compiles them at run time, with every function a device function,
// together with a few generated lines that hold a kernel's shapes and formulas. They include only each other.
// Tests compile the same text for the host, after a header that stands in for the first block below.

#ifdef __CUDACC_RTC__
#define LAMINA_UNROLL _Pragma("unroll")
#define LAMINA_UNROLL_BY_16 _Pragma("unroll 16")
template <int count>
struct Arguments {
  void* at[count];
};
#define LAMINA_KERNEL(name, threads, count, run)                                                                  \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Arguments<count> given) { \
    run(given.at);                                                                                                \
  }
inline unsigned thread() { return threadIdx.x; }
inline unsigned block() { return blockIdx.x; }
inline void barrier() { __syncthreads(); }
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

/// `index` if it is below `limit`. Else 0, and the host finds the position and the index at `fault`.
inline unsigned checked(int index, Int64 limit, Uint64 position, Uint64* fault) {
  if (index >= 0 && index < limit) return index;
  *fault = (position % 0xFFFFFFFFU + 1) << 32 | static_cast<unsigned>(index);
  return 0;
}
