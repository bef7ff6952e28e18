#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// A convolution of pictures, or the gradient of its input, as products by simd/paired_gemm.h. Gives null where those
/// do not pay. `constant_kernel` may be undefined.
ConvolverPtr plan_paired_conv(Direction direction, const Volume& volume, const Shape& kernel,
                              const EpilogueSteps& steps, const Tensor& constant_kernel, ScratchLayout& layout);

}  // namespace lamina::cpu
