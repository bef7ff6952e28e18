#pragma once

#include "functions/serving/stream_recorder.h"

namespace lamina::detail {

/// The graph that `stream` has recorded, with only the last step of each output that has steps. The ops that treat each
/// step alone and serve only those outputs run on that step alone.
Graph with_last_step_only(const Graph& graph, const StreamRecorder& stream);

}  // namespace lamina::detail
