#pragma once

// Stands in for CUDA when the host's compiler builds the kernels. Without standard headers, it does so much faster.

/// Each module has one. The double fills it in.
struct LaminaPlace {
  unsigned thread, block;
  void (*barrier)();
  unsigned short (*to_float16)(float);
  float (*from_float16)(unsigned short);
};

struct LaminaKernel {
  void (*body)(void* const*);
  unsigned most_threads, slots;
};

#ifndef LAMINA_SHIM_TYPES_ONLY

extern "C" {
// Not zero, which keeps it apart from the shared memory: that is all of the module's zeroed data.
// NOLINTNEXTLINE(misc-definitions-in-headers)
__attribute__((visibility("protected"))) LaminaPlace lamina_place = {1, 1, nullptr, nullptr, nullptr};

#define LAMINA_FROM_LIBM(name)   \
  float name##f(float) noexcept; \
  double name(double) noexcept;
LAMINA_FROM_LIBM(fabs)
LAMINA_FROM_LIBM(floor)
LAMINA_FROM_LIBM(round)
LAMINA_FROM_LIBM(sqrt)
LAMINA_FROM_LIBM(exp)
LAMINA_FROM_LIBM(expm1)
LAMINA_FROM_LIBM(erf)
LAMINA_FROM_LIBM(log)
LAMINA_FROM_LIBM(log1p)
LAMINA_FROM_LIBM(sin)
LAMINA_FROM_LIBM(cos)
LAMINA_FROM_LIBM(tanh)
#undef LAMINA_FROM_LIBM
float powf(float, float) noexcept;
double pow(double, double) noexcept;
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
}

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// Blocks run one after the other.
#define __shared__ static  // NOLINT(readability-identifier-naming)
#define LAMINA_UNROLL
#define LAMINA_UNROLL_BY_16
#define LAMINA_UNROLL_NEVER
#define LAMINA_KERNEL(name, threads, count, run) \
  extern "C" __attribute__((visibility("default"))) const LaminaKernel name = {run, threads, count};

inline unsigned thread() { return lamina_place.thread; }
inline unsigned block() { return lamina_place.block; }
inline void barrier() { lamina_place.barrier(); }
template <class T>
inline T shuffled(const T& own, unsigned mask) {
  __shared__ T values[1024];
  values[thread()] = own;
  barrier();
  const T other = values[thread() ^ mask];
  barrier();
  return other;
}
inline float rough_quotient(float a, float b) { return a * (1 / b); }
inline unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }
inline float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double double_of(unsigned long long bits) { return __builtin_bit_cast(double, bits); }
inline unsigned short to_float16(float x) { return lamina_place.to_float16(x); }
inline float from_float16(unsigned short bits) { return lamina_place.from_float16(bits); }

#endif
