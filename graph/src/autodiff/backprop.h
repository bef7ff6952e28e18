#pragma once

// Both modes work on recorded nodes, those that `nodes` has now, and record more. Undefined stands for zero, in what
// they take and in what they give.

#include <deque>

#include "base/lists.h"
#include "ir/graph.h"
#include "ops/sparse_gradients.h"
#include "ops/undefined.h"

namespace lamina::detail {

/// Reverse mode: the gradient of each of `sources`, given `seeds` for `targets`.
Tensors backprop(const std::deque<Node>& nodes, const Tensors& targets, const Tensors& seeds, const Tensors& sources);
/// Forward mode: the tangent of each of `targets`, given `tangents` for `sources`.
Tensors push_forward(const std::deque<Node>& nodes, const Tensors& sources, const Tensors& tangents,
                     const Tensors& targets);

/// The outputs through which a derivative may reach the marked inputs.
Mask outputs_that_follow(const Graph& graph, const Mask& inputs);

/// A new handle to the same value, so that it has a gradient of its own.
Tensor fresh_handle(const Tensor& value);
Mask which_floating(const Tensors& values);

}  // namespace lamina::detail
