#pragma once

#include "compiler/backend.h"

namespace lamina::cuda {

detail::Backend backend();

inline constexpr std::string_view name = "cuda";
detail::Accelerator& open();
/// Whether the backend can start. It warns if there is a GPU that cannot be used.
bool is_usable();
void add_kernels(KernelTable& table);

}  // namespace lamina::cuda
