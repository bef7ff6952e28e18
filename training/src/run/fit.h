#pragma once

// fit and evaluate, as a Model and a Trainer share them: the loops, joined with the run folder and the report.

#include "core/fit/fit_data.h"
#include "core/fit/steps.h"
#include "run/folder/run_options.h"

namespace lamina::detail {

History fit(Steps& steps, const Dataset& data, const FitOptions& options);
/// Does not look at the options that `data` has come from.
History fit_checked(Steps& steps, const FitData& data, const FitOptions& options, const RunOptions& run);
Logs evaluate(Steps& steps, const Dataset& data, const EvaluateOptions& options);
/// Ranks must call it inside `in_parallel`.
Logs evaluate_checked(Steps& steps, const Dataset& data, const EvaluateOptions& options);

}  // namespace lamina::detail
