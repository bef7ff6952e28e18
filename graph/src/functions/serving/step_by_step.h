#pragma once

// The rules for ops that need no earlier step. With `takes_tables`, an operand that has no steps but a row for each of
// the model's own is a table of positions.

#include "functions/serving/stream_recorder.h"

namespace lamina::detail {

/// An op that computes each step from the same step of its inputs, of which at least one has steps.
std::optional<Tensors> step_by_step(StreamRecorder& stream, const OpPtr& op, const Tensors& given, bool takes_tables);

/// A broadcast of a value without steps to a shape with them.
std::optional<Tensors> spread_over_steps(StreamRecorder& stream, const OpPtr& op, Tensor value, TimeAxis time,
                                         bool takes_tables);

}  // namespace lamina::detail
