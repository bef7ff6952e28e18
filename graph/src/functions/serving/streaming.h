#pragma once

#include <optional>
#include <string>
#include <vector>

#include "../../ir/graph.h"

namespace lamina::detail {

struct StreamSettings {
  /// Which inputs have the steps along axis 1.
  std::vector<bool> sequences;
  /// The number of steps that the model was made for, and that of a run. Either may be unknown.
  Dim own_steps, run_steps;
  /// The most steps that attention keeps.
  int64_t capacity = 0;
  bool last_step_only = false;
};

/// The most steps of a stream, and what sets that number.
struct StepLimit {
  int64_t steps;
  std::string cause;
};

struct StreamedGraph {
  Graph graph;
  /// Only a stream that counts its steps has a limit, and its sequences must all take the same number in a run.
  std::optional<StepLimit> limit;
};

/// From the graph of whole sequences, one that takes their next steps at each run, and gives the same numbers. It keeps
/// what it needs of the earlier steps in variables of its own, and holds the values of those that it only reads.
///
/// The sequences among the inputs of `whole` have a symbol or `own_steps` along axis 1, and all other lengths are
/// known. `inputs` are those of the result. An op that needs other steps than the earlier ones is refused, with the
/// layer that made it.
StreamedGraph streamed(Graph whole, const Specs& inputs, const StreamSettings& settings);

}  // namespace lamina::detail
