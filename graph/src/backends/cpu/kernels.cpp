#include "backends/backends.h"

namespace lamina::cpu {

void add_kernels(KernelTable& /*table*/) {}

std::span<const detail::RewriteRule> rewrite_rules() { return {}; }

}  // namespace lamina::cpu
