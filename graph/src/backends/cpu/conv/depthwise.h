#pragma once

#include <lamina/graph/kernel.h>

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

// The common depthwise convolutions of pictures, without copies of the padding. These two decline all others.

/// The convolver's epilogue may have a bias and a ReLU, and nothing else.
ConvolverPtr plan_depthwise(Direction direction, const Volume& volume, const Shape& kernel);
std::optional<Kernel> plan_depthwise_kernel_grad(const Volume& volume, const Shape& kernel);

}  // namespace lamina::cpu
