#pragma once

#include "../../ir/graph.h"

namespace lamina::detail {

/// The name of a function's origin whose ops number the rows, but keep them apart. Only the range of its values could
/// show that.
inline constexpr auto counting_by_row = "count by row";

/// Whether the graph shows that each row of its outputs follows from that row of its inputs alone, with no random draw.
/// `inputs` have known lengths, of which the first is ignored. The graph has no calls.
bool has_independent_rows(const Graph& graph, Specs inputs);

}  // namespace lamina::detail
