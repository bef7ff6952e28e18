#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// Makes `winograd`, a forward convolution of pictures, exact where a window holds only zeros. Winograd's method
/// leaves noise of either sign there, which would open a ReLU behind it if the bias is 0.
ConvolverPtr with_exact_blanks(ConvolverPtr winograd, const Volume& volume, int64_t filters, ScratchLayout& layout);

}  // namespace lamina::cpu
