#pragma once

// Skipping the rows that reach no result, such as a text's padding.

#include <lamina/graph/kernel.h>

#include <optional>

#include "ir/graph.h"

namespace lamina::cpu {

/// Runs the ops on packed arrays wherever the graph proves that the other rows are unread or zero. They stay plain ops
/// over all the room in those arrays, so that other rules can fuse them. Gives nothing if it has no rows to skip.
std::optional<detail::Graph> pack_live_rows(const detail::Graph& graph);

/// After the fusions: stops the ops on packed arrays at the count of live rows.
std::optional<detail::Graph> stop_at_live_rows(const detail::Graph& graph);

void add_packed_kernels(KernelTable& table);

}  // namespace lamina::cpu
