#pragma once

// The loops of fit and evaluate, which run any Steps. Ranks must call them inside `in_parallel`.

#include "core/fit/fit_data.h"
#include "core/fit/run_recorder.h"
#include "core/fit/steps.h"

namespace lamina::detail {

/// What the fit loop learns from the code that starts it.
struct FitHooks {
  /// Messages then speak of rounds: epochs of one step.
  bool has_rounds = false;
  /// Refuses ranks whose trainees differ.
  std::function<void()> compare_trainees;
  /// The files that the run writes, which no callback may.
  std::vector<std::string> files = {};
  /// It is needed only with an `output`. `settings` gives the sections that a resumed run must share with the first.
  std::function<std::unique_ptr<RunRecorder>(const std::function<Config()>& settings)> open_recorder = {};
};

/// Does not look at the options that `data` has come from.
History fit_loop(Steps& steps, const FitData& data, const FitOptions& options, const FitHooks& hooks);
Logs evaluate_loop(Steps& steps, Batches& batches, const Callbacks& callbacks);

}  // namespace lamina::detail
