#include "backends/cpu/simd/instruction_set.h"

#include "base/machine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/instruction_set.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Highway calls AVX-512 "AVX3".
const char* target_name() { return HWY_TARGET <= HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace lamina {
namespace cpu {

HWY_EXPORT(target_name);
const char* chosen_target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace cpu

const char* detail::instruction_set() { return cpu::chosen_target_name(); }

}  // namespace lamina
#endif
