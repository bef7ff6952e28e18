#pragma once

#include <lamina/graph/op.h>

namespace lamina::detail {

/// The arithmetic of one call, by the direct method: two operations for each term of a matrix product or convolution,
/// and one for each element of any other op that computes. An op counts as its decomposition, a while as one round,
/// and a cond as its dearer branch.
double operation_count(const OpPtr& op, const Specs& inputs);

}  // namespace lamina::detail
