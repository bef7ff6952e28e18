#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::cpu {

/// The kernel of a float32 matmul or widening matmul of two matrices, fused or not, with one more input after the op's
/// own: an int32 count. It reads only that many of the first operand's stored rows.
std::optional<Kernel> plan_counted_matmul(const KernelRequest& request);

}  // namespace lamina::cpu
