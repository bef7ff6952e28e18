#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::reference {

void add_kernels(KernelTable& table);

}  // namespace lamina::reference
