#pragma once

#include <lamina/graph/kernel.h>

#include "compiler/editor.h"

namespace lamina::cpu {

/// Takes a loss from the ProjectedCrossEntropy that gives its gradients, so that the logits are computed once.
void merge_projected_cross_entropies(detail::GraphEditor& editor, const detail::Node& node);

void add_projected_cross_entropy_kernels(KernelTable& table);

}  // namespace lamina::cpu
