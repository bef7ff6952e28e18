#pragma once

// What a run's checkpoint holds besides the variables. docs/internals/formats.md has the format.

#include <lamina/io/internal/keras.h>

#include "core/fit/position.h"

namespace lamina::detail {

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
  /// The weights that the end of a finished run's `fit` has changed, by their places in `weights()`.
  std::map<size_t, Tensor> final_weights = {};
  /// What lamina chose for a config without a model. It is null for any other run.
  Config choice = {};
};

void add_run_state(const RunState& state, io::ModelFile& file);
RunState run_state_of(const io::ModelFile& file);

}  // namespace lamina::detail
