#pragma once

#include "backends/cuda/expressions.h"

namespace lamina::cuda {

/// Stored values that one pass computes, element by element. One may read another's element at its own position, but
/// not a reduction's result.
struct Pass {
  int64_t elements;
  /// The reductions are of one op and type, over the same positions. The epilogue has an element for each of their
  /// results, and may read those at its own position.
  std::vector<const detail::Node*> elementwise = {}, reductions = {}, epilogue = {};
  std::vector<Leaf> leaves = {};
};

/// Whether two reductions over the same terms fit in one pass.
bool reduce_alike(const detail::Node& a, const detail::Node& b);

/// One node for several passes. If the first has reductions, each block runs all in turn over the terms of its own
/// results, so that a pass can read what those before it have made of them. Else they must not depend on each other.
detail::Node fusion_of(const std::vector<Pass>& passes, const Expressions& expressions);

}  // namespace lamina::cuda
