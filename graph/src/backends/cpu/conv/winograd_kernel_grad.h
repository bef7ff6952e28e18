#pragma once

#include <lamina/graph/kernel.h>

#include "backends/cpu/conv/winograd_tiles.h"

namespace lamina::cpu {

/// `tiles` are those of the forward pass.
Kernel plan_winograd_kernel_grad(const WinogradTiles& tiles);

}  // namespace lamina::cpu
