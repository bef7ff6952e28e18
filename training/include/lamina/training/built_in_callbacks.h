#pragma once

// Keras's callbacks. Each is a pointer to one: `.callbacks = {EarlyStopping({.patience = 3}), CSVLogger({"log.csv"})}`.
// A `monitor` that the logs lack is refused before the first step.

#include <lamina/training/callbacks.h>

namespace lamina {

struct EarlyStoppingOptions {
  LAMINA_OPTIONS((std::string, monitor, "val_loss"), (double, min_delta, 0), (int, patience, 0, non_negative),
                 (int, verbose, 0), (std::string, mode, "auto", one_of("auto", "min", "max")),
                 (std::optional<double>, baseline, {}), (bool, restore_best_weights, false),
                 (int, start_from_epoch, 0, non_negative))
};
/// Ends `fit` after `patience` epochs without an improvement.
struct EarlyStopping : std::shared_ptr<Callback> {
  explicit EarlyStopping(const EarlyStoppingOptions& options = {});
};

struct ModelCheckpointOptions {
  LAMINA_OPTIONS((std::string, filepath, {}, required), (std::string, monitor, "val_loss"), (int, verbose, 0),
                 (bool, save_best_only, false), (bool, save_weights_only, false),
                 (std::string, mode, "auto", one_of("auto", "min", "max")), (SaveFrequency, save_freq, {}),
                 (std::optional<double>, initial_value_threshold, {}))
};
/// Saves the model. `filepath` may hold fields, as in "{epoch:02d}-{val_loss:.2f}.keras".
struct ModelCheckpoint : std::shared_ptr<Callback> {
  explicit ModelCheckpoint(const ModelCheckpointOptions& options);
};

struct ReduceLROnPlateauOptions {
  LAMINA_OPTIONS((std::string, monitor, "val_loss"), (double, factor, 0.1, fraction), (int, patience, 10, non_negative),
                 (int, verbose, 0), (std::string, mode, "auto", one_of("auto", "min", "max")),
                 (double, min_delta, 1e-4), (int, cooldown, 0, non_negative), (double, min_lr, 0, non_negative))
};
/// Multiplies the learning rate by `factor` after `patience` epochs without an improvement.
struct ReduceLROnPlateau : std::shared_ptr<Callback> {
  explicit ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});
};

struct LearningRateSchedulerOptions {
  /// From the epoch, counted from 0, and the present rate.
  std::function<double(int epoch, double learning_rate)> schedule = {};
  int verbose = 0;
};
/// Sets the learning rate at the start of each epoch.
struct LearningRateScheduler : std::shared_ptr<Callback> {
  explicit LearningRateScheduler(const LearningRateSchedulerOptions& options);
};

struct CSVLoggerOptions {
  LAMINA_OPTIONS((std::string, filename, {}, required), (std::string, separator, ","), (bool, append, false))
};
/// Writes a row of logs for each epoch.
struct CSVLogger : std::shared_ptr<Callback> {
  explicit CSVLogger(const CSVLoggerOptions& options);
};

/// "epoch", "batch", or a number of steps.
struct UpdateFrequency {
  UpdateFrequency(int steps) : UpdateFrequency(from_config(steps)) {}
  UpdateFrequency(const char* word) : UpdateFrequency(from_config(word)) {}
  UpdateFrequency() = default;
  static UpdateFrequency from_config(const Config& config);
  Config config() const { return steps > 0 ? Config(steps) : Config("epoch"); }

  int steps = 0;
};
struct TensorBoardOptions {
  LAMINA_OPTIONS((std::string, log_dir, "logs"), (int, histogram_freq, 0, non_negative), (bool, write_graph, true),
                 (bool, write_steps_per_second, false), (UpdateFrequency, update_freq, {}))
  static Config unsupported();
};
/// Writes event files for TensorBoard, in the folders `train` and `validation` under `log_dir`.
struct TensorBoard : std::shared_ptr<Callback> {
  explicit TensorBoard(const TensorBoardOptions& options = {});
};

struct TerminateOnNaNOptions {
  LAMINA_OPTIONS((bool, raise_error, false))
};
/// `fit` always ends when the loss is no longer finite. With this it warns and returns, instead of throwing.
struct TerminateOnNaN : std::shared_ptr<Callback> {
  explicit TerminateOnNaN(const TerminateOnNaNOptions& options = {});
};

}  // namespace lamina
