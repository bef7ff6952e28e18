#pragma once

#include "backends/cuda/expressions.h"
#include "compiler/substitute_op.h"

namespace lamina::cuda {

/// The calls that a fusion with these outputs computes, each once: all back to the stored values that it reads.
std::vector<detail::OpCall> fused_calls(const Tensors& inputs, const Tensors& outputs, const Expressions& expressions);

}  // namespace lamina::cuda
