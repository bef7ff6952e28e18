#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::cpu {

void add_attention_cache_kernels(KernelTable& table);

}  // namespace lamina::cpu
