#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::cpu {

void add_along_last_kernels(KernelTable& table);

}  // namespace lamina::cpu
