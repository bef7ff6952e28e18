#pragma once

// scatter_add, and the other ops of a sparse gradient.

#include <lamina/graph/kernel.h>

#include "compiler/editor.h"

namespace lamina::cuda {

void add_scatter_kernels(KernelTable& table);

/// scatter_add(rows, indices) -> gather(sums, places), where there are fewer indices than rows in the table. The gather
/// fuses with what reads it, such as an optimizer's step, so the dense tensor is never stored.
void keep_sums_sparse(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cuda
