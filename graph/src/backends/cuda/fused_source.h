#pragma once

#include "backends/cuda/expressions.h"

namespace lamina::cuda {

/// Stored values that one pass computes, element by element. One may read another's element at its own position, but
/// not a reduction's result.
struct Pass {
  int64_t elements;
  /// The reductions are of one op and type, over the same positions.
  std::vector<const detail::Node*> elementwise = {}, reductions = {};
  std::vector<Leaf> leaves = {};
};

/// Whether two reductions fit in one pass.
bool reduce_alike(const detail::Node& a, const detail::Node& b);

/// One node for passes that do not depend on each other. One with reductions must be alone.
detail::Node fusion_of(const std::vector<Pass>& passes, const Expressions& expressions);

}  // namespace lamina::cuda
