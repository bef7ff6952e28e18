#pragma once

// The rules for ops that read earlier steps, other than attention.

#include "functions/control/loop.h"
#include "functions/serving/stream_recorder.h"

namespace lamina::detail {

/// Recurrences and scans along the time, causal convolutions, steps behind a padding, and the last step.
std::optional<Tensors> looking_back(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs);

/// Running sums, and slices that count on a padding. A layer with state of its own may use these ops on that state, so
/// they are left to it.
std::optional<Tensors> summed_or_shifted(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs);

}  // namespace lamina::detail
