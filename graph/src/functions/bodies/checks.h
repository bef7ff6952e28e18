#pragma once

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Requires that the predicate is a single bool.
void check_predicate(const Spec& predicate, std::string_view op);
/// Requires the same types, and shapes that can turn out equal.
void check_alike(const Specs& a, const Specs& b, std::string_view what);
/// Requires that a round's `results` begin with what it takes as `carries`.
void check_carries(const Specs& carries, const Specs& results, bool is_scan);
/// The length of the first axis that scan's inputs share; unknown if there are none.
Dim common_length(const Specs& sequences);
void refuse_symbolic_graph_values(const Tensors& tensors, std::string_view op);

}  // namespace lamina::detail
