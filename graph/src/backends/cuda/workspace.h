#pragma once

#include <cstdint>

namespace lamina::cuda {

/// How many bytes one op may take for its own use: a 32nd of the GPU's memory, rounded up to a power of two. Plans
/// depend on it, so it never follows the free memory, or bits would not repeat. Tests lower it.
int64_t& workspace_limit();

}  // namespace lamina::cuda
