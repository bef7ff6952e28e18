#pragma once

// A depthwise convolution with a depth multiplier is a plain depthwise one, once each channel is repeated so often.

#include <lamina/graph/kernel.h>

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// The volume with repeated channels. Gives nothing unless each channel has several filters, but too few for a vector.
std::optional<Volume> repeated_volume(const Volume& volume, const Shape& kernel);

/// `inner` is planned for the repeated volume. Backward, it gets no epilogue.
ConvolverPtr with_repeats(Direction direction, const Volume& volume, int64_t filters, ConvolverPtr inner,
                          ScratchLayout& layout);
/// The same for the kernel's gradient.
Kernel with_repeats(const Volume& volume, int64_t filters, Kernel inner);

}  // namespace lamina::cpu
