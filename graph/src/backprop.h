#pragma once

#include <lamina/graph/detail/graph.h>

#include <deque>

namespace lamina::detail {

/// Records the gradient of each of `sources`, given `seeds` for `targets`, through the nodes that `nodes` has now.
/// An undefined seed is zero; a source that no target depends on gets an undefined gradient.
Tensors backprop(const std::deque<Node>& nodes, const Tensors& targets, const Tensors& seeds, const Tensors& sources);

/// a + b, where either may be undefined for zero.
Tensor add_gradients(const Tensor& a, const Tensor& b);

}  // namespace lamina::detail
