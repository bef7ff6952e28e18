#pragma once

// What each built-in backend offers. backends.cpp names them all.

#include <lamina/graph/kernel.h>

#include <span>

#include "compiler/editor.h"

namespace lamina::reference {
void add_kernels(KernelTable& table);
}

namespace lamina::cpu {
void add_kernels(KernelTable& table);
/// The fusions that the cpu backend has kernels for, in the order in which they run.
std::span<const detail::RewriteRule> rewrite_rules();
}  // namespace lamina::cpu
