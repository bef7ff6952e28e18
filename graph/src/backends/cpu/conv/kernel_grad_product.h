#pragma once

#include <lamina/graph/kernel.h>

#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// A kernel's gradient as the dense product of the transposed patches with dy. Gives nothing unless there are enough
/// channels and filters to repay the copies.
std::optional<Kernel> plan_kernel_grad_product(const Volume& volume, const Shape& kernel);

}  // namespace lamina::cpu
