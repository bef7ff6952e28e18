// An Epilogue's steps on a vector of sums.
#if defined(LAMINA_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_EPILOGUE_INL_H
#undef LAMINA_CPU_EPILOGUE_INL_H
#else
#define LAMINA_CPU_EPILOGUE_INL_H
#endif

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// The steps after the bias, for the result's elements from `place` on.
template <class Access>
HWY_INLINE Floats finished(const Epilogue& epilogue, Floats sums, int64_t place, Access access) {
  if (epilogue.addend != nullptr) sums = hn::Add(sums, access.load(epilogue.addend + place));
  if (epilogue.relu) sums = rectified(sums, splat(epilogue.ceiling));
  return epilogue.gate != nullptr ? relu_grad(access.load(epilogue.gate + place), sums) : sums;
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
