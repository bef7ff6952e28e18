#pragma once

// What each built-in backend offers. kernel_registry.cpp names them all.

#include <lamina/graph/kernel.h>

#include <span>

#include "backends/accelerator.h"
#include "compiler/editor.h"

namespace lamina::reference {
void add_kernels(KernelTable& table);
}

namespace lamina::cpu {
void add_kernels(KernelTable& table);
/// The fusions that the cpu backend has kernels for, in the order in which they run.
std::span<const detail::RewriteRule> rewrite_rules();
}  // namespace lamina::cpu

namespace lamina::cuda {
inline constexpr std::string_view name = "cuda";
/// Starts the backend at its first use. If it cannot start, refuses with the cause and the remedy.
detail::Accelerator& open();
/// Whether it starts. Where there is a GPU that cannot be used, it warns.
bool is_usable();
void add_kernels(KernelTable& table);
}  // namespace lamina::cuda
