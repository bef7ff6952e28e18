#pragma once

#include <string_view>

#include "backends/cpu/simd/strip.h"

namespace lamina::cpu {

/// Rough costs of 16 elements: of an op that memory bounds, and of one like exp.
inline constexpr int64_t cheap_vector_cycles = 8, vector_math_cycles = 32;

struct VectorFunction {
  /// Column strides must be 1 or, for a binary op's inputs, 0.
  StripFunction run = nullptr;
  int64_t cycles = 0;
};

/// The vector code for the op of this name, if there is any. All its arrays are float32, with truths as 0 and 1.
VectorFunction vector_function(std::string_view op);

}  // namespace lamina::cpu
