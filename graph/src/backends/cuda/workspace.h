#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::cuda {

/// How many bytes one op may take for its own use: a 32nd of the GPU's memory, rounded up to a power of two. Plans
/// depend on it, so it never follows the free memory, or bits would not repeat. Tests lower it.
int64_t& workspace_limit();

/// What cuBLAS and cuDNN ask of a workspace's address. A kernel's scratch is larger than its workspace by this.
inline constexpr size_t workspace_alignment = 256;

inline void* workspace_in(std::byte* scratch) {
  return scratch + -reinterpret_cast<uintptr_t>(scratch) % workspace_alignment;
}

}  // namespace lamina::cuda
