#pragma once

#include "core/fit/position.h"

namespace lamina::detail {

/// What a Job adds to a `fit` with an `output`.
struct RunOptions {
  /// More sections that a resumed run must share with the first one.
  Config settings = {};
  /// How the user asks to resume, for messages.
  const char* resume_option = "`.resume = true`";
  /// Gives the outcome that model.keras is to hold, once the weights are final.
  std::function<Config(const EpochRecords& history)> conclude = {};
  /// Writes more files: after model.keras and before the run counts as finished, or when it has diverged.
  std::function<void(const EpochRecords& history, const std::string& failure)> on_end = {};
  /// Messages then speak of rounds: epochs of one step.
  bool has_rounds = false;
  /// RunState's `defaults`, for a run that has no checkpoint yet.
  int defaults = 2;
  /// RunState's `choice`, likewise.
  Config choice = {};
  /// Writes more files, before the first step and once the folder is locked.
  std::function<void()> on_begin = {};
  /// Stops the run as a signal does, and takes the place of signals.
  std::function<bool()> should_stop = {};
};

}  // namespace lamina::detail
