#pragma once

#include "../../ir/graph.h"

namespace lamina::detail {

/// From the graph of whole sequences, one that takes their next steps at each run, and gives the same numbers. Its
/// recurrences, scans and causal convolutions go on from variables of their own.
///
/// The inputs of `whole` that are sequences have a symbol along axis 1, and all other lengths are known. `inputs` are
/// those of the result. An op that needs other steps than the earlier ones is refused, with the layer that made it.
Graph streamed(Graph whole, const Specs& inputs);

}  // namespace lamina::detail
