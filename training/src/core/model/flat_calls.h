#pragma once

// A model's layer calls at any depth of nested models.

#include <lamina/layers/internal/core.h>

namespace lamina::detail {

/// As `calls_of`, with each nested model replaced by its own calls. A call that reads one of several results of a
/// nested model has them all as its sources.
std::vector<CallSummary> flat_calls_of(const Network& network);

/// Whether this one of `calls` gives its one input back outside training, as dropout and most augmentation do.
bool passes_through(const CallSummary& call, const std::vector<CallSummary>& calls);

/// "Rescaling 'rescaling_1'", for messages.
std::string described(const CallSummary& call);

}  // namespace lamina::detail
