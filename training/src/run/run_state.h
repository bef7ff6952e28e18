#pragma once

// What a run's checkpoint holds besides the variables. docs/checkpoints.md has the format.

#include <lamina/io/detail/model_file.h>

#include "run/history_file.h"

namespace lamina::detail {

/// Where `fit` stands.
struct Position {
  /// With `step` 0, the epoch has not begun. With all its steps made, its validation is next.
  int epoch = 0;
  int64_t step = 0;
  /// Of this epoch's steps.
  double seconds = 0;
  /// Of all epochs.
  int64_t steps_done = 0;
  int64_t shuffle_seed = 0;
  /// A callback has set `stop_training`.
  bool stopped = false;
  /// All of the run's files are written.
  bool finished = false;
};

struct RunState {
  Position position = {};
  EpochRecords history = {};
  /// What the run began with, and a resumed one must have too.
  std::shared_ptr<const Config> settings = {};
  std::vector<CallbackState> callbacks = {};
  /// Callbacks may have changed these.
  std::vector<double> learning_rates = {};
  Ints frozen_layers = {};
  /// 1 if lamina 0.1.0 began the run, which then keeps that release's split, encoding and batch statistics.
  int defaults = 2;
  /// Of a finished run, by their places in `weights()`: those that the end of `fit` has changed.
  std::map<size_t, Tensor> final_weights = {};
};

void add_run_state(const RunState& state, io::ModelFile& file);
RunState run_state_of(const io::ModelFile& file);

}  // namespace lamina::detail
