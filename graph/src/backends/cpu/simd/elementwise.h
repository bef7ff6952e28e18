#pragma once

#include <string_view>

#include "backends/cpu/strip.h"

namespace lamina::cpu {

/// The vector code for the float32 op of this name, or null. Column strides must be 1 or, for a binary op's inputs, 0.
StripFunction vector_function(std::string_view op);

}  // namespace lamina::cpu
