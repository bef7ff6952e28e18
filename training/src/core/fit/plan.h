#pragma once

#include "core/fit/steps.h"

namespace lamina::detail {

/// What callbacks are told before a `fit`. It points into `steps`.
FitPlan plan_of(const Steps& steps, bool validates);

}  // namespace lamina::detail
