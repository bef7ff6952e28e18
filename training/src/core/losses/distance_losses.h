#pragma once

// The losses that grow with the distance from the target: mse, mae, huber and log_cosh.

#include <lamina/training/losses.h>

namespace lamina::detail {

bool is_distance(const Loss& loss);

/// What to multiply such a loss by, so that its gradient is that of a standardized target. A constant moves no minimum,
/// so Huber's `delta` stays in the target's unit.
double standardizing_factor(const Loss& loss, double deviation);

}  // namespace lamina::detail
