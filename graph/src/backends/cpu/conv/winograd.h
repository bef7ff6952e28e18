#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/conv/winograd_tiles.h"

namespace lamina::cpu {

/// A convolution, or the gradient of its input, by Winograd's method. `constant_kernel` may be undefined.
ConvolverPtr plan_winograd(Direction direction, const WinogradTiles& tiles, const Tensor& constant_kernel,
                           ScratchLayout& layout);

}  // namespace lamina::cpu
