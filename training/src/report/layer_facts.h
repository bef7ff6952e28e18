#pragma once

// What a summary and a drawing both say of a model's layers.

#include <lamina/layers/internal/core.h>

namespace lamina::detail {

struct ListedWrite {
  /// The layer's path: "block/bn".
  std::string layer, variable;
  UpdateKind kind;
};
/// The writes of a training call by variable, without those of random numbers and metrics.
std::vector<ListedWrite> listed_writes(const Network& model);

/// A shared layer's weights count at its first call.
std::vector<int64_t> params_of(const std::vector<CallSummary>& calls);
int64_t trainable_params(const Layer& layer);

/// "(None, 8), (None, 4)"
std::string output_shapes(const CallSummary& call);

}  // namespace lamina::detail
