#pragma once

#include <lamina/graph/op.h>

namespace lamina::detail {

/// Runs an op on concrete tensors, on the current device, or on the cpu in place of an accelerator that holds none of
/// them. Each output is a new handle.
Tensors run_now(const Op& op, const Tensors& inputs, const Specs& outputs);

}  // namespace lamina::detail
