#pragma once

// Keras's callbacks. Each is a pointer to one: `.callbacks = {EarlyStopping({.patience = 3}), CSVLogger({"log.csv"})}`.
// A `monitor` that the logs lack is refused before the first step.

#include <lamina/training/callbacks.h>

namespace lamina {

struct EarlyStoppingOptions {
  LAMINA_OPTIONS(  //
      (std::string, monitor, "val_loss", "The log to watch, such as val_loss or val_accuracy."),
      (double, min_delta, 0, "An improvement must beat the best value by more than this."),
      (int, patience, 0, non_negative, "Training stops after this many epochs without an improvement."),
      (int, verbose, 0, "Above 0, prints a line whenever the callback acts."),
      (std::string, mode, "auto", one_of("auto", "min", "max"),
       "Whether the monitored log should fall or rise; auto tells by the kind of log."),
      (std::optional<double>, baseline, {}, "Only an improvement that also beats this value restarts the patience."),
      (bool, restore_best_weights, false, "Ends training with the weights of the best epoch, not of the last."),
      (int, start_from_epoch, 0, non_negative, "The number of first epochs that are not watched."))
};
/// Ends `fit` after `patience` epochs without an improvement.
struct EarlyStopping : std::shared_ptr<Callback> {
  explicit EarlyStopping(const EarlyStoppingOptions& options = {});
};

struct ModelCheckpointOptions {
  LAMINA_OPTIONS(  //
      (std::string, filepath, {}, required,
       "The file to write, which may hold fields: {epoch:02d}-{val_loss:.2f}.keras."),
      (std::string, monitor, "val_loss", "The log that decides which model is best, for save_best_only."),
      (int, verbose, 0, "Above 0, prints a line each time it saves or declines to."),
      (bool, save_best_only, false, "Saves only when the monitored log beats its best value so far."),
      (bool, save_weights_only, false, "Writes a .weights.h5 file instead of a whole .keras model."),
      (std::string, mode, "auto", one_of("auto", "min", "max"),
       "Whether the monitored log should fall or rise; auto tells by the kind of log."),
      (SaveFrequency, save_freq, {}, "How often the model is saved."),
      (std::optional<double>, initial_value_threshold, {}, "The value that save_best_only must beat at first."))
};
/// Saves the model during training.
struct ModelCheckpoint : std::shared_ptr<Callback> {
  explicit ModelCheckpoint(const ModelCheckpointOptions& options);
};

struct ReduceLROnPlateauOptions {
  LAMINA_OPTIONS(  //
      (std::string, monitor, "val_loss", "The log to watch, such as val_loss or val_accuracy."),
      (double, factor, 0.1, fraction, "Each reduction multiplies the learning rate by this."),
      (int, patience, 10, non_negative, "The rate falls after this many epochs without an improvement."),
      (int, verbose, 0, "Above 0, prints a line whenever the callback acts."),
      (std::string, mode, "auto", one_of("auto", "min", "max"),
       "Whether the monitored log should fall or rise; auto tells by the kind of log."),
      (double, min_delta, 1e-4, "An improvement must beat the best value by more than this."),
      (int, cooldown, 0, non_negative, "The epochs to wait after a reduction before patience counts again."),
      (double, min_lr, 0, non_negative, "The learning rate is never reduced below this."))
};
/// Multiplies the learning rate by `factor` after `patience` epochs without an improvement.
struct ReduceLROnPlateau : std::shared_ptr<Callback> {
  explicit ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});
};

struct LearningRateSchedulerOptions {
  /// Gives an epoch's learning rate from the epoch, counted from 0, and the present rate.
  std::function<double(int epoch, double learning_rate)> schedule = {};
  /// Above 0, the callback prints each rate that it sets.
  int verbose = 0;
};
/// Sets the learning rate at the start of each epoch.
struct LearningRateScheduler : std::shared_ptr<Callback> {
  explicit LearningRateScheduler(const LearningRateSchedulerOptions& options);
};

struct CSVLoggerOptions {
  LAMINA_OPTIONS(  //
      (std::string, filename, {}, required, "The CSV file to write; a config's goes into the run folder."),
      (std::string, separator, ",", "The text between two cells of a row."),
      (bool, append, false, "Adds rows to a file that exists instead of replacing it."))
};
/// Writes a row of logs for each epoch.
struct CSVLogger : std::shared_ptr<Callback> {
  explicit CSVLogger(const CSVLoggerOptions& options);
};

/// How often logs are written: "epoch", "batch", or a number of steps.
struct UpdateFrequency {
  UpdateFrequency(int steps) : UpdateFrequency(from_config(steps)) {}
  UpdateFrequency(const char* word) : UpdateFrequency(from_config(word)) {}
  UpdateFrequency() = default;
  static UpdateFrequency from_config(const Config& config);
  Config config() const { return steps > 0 ? Config(steps) : Config("epoch"); }

  int steps = 0;
};
struct TensorBoardOptions {
  LAMINA_OPTIONS(  //
      (std::string, log_dir, "logs", "The folder for the event files; a config's is inside the run folder."),
      (int, histogram_freq, 0, non_negative, "Writes histograms of the weights every this many epochs; 0 writes none."),
      (bool, write_graph, true, "Writes the model's layers for TensorBoard's graph view."),
      (bool, write_steps_per_second, false, "Logs the speed of training too."),
      (UpdateFrequency, update_freq, {}, "How often the training logs are written, besides at each epoch's end."))
  static Config unsupported();
};
/// Writes event files for TensorBoard, in the folders `train` and `validation` under `log_dir`.
struct TensorBoard : std::shared_ptr<Callback> {
  explicit TensorBoard(const TensorBoardOptions& options = {});
};

struct TerminateOnNaNOptions {
  LAMINA_OPTIONS((bool, raise_error, false, "Ends training with an error instead of a warning."))
};
/// `fit` always ends when the loss is no longer finite. With this callback it warns and returns, instead of throwing.
struct TerminateOnNaN : std::shared_ptr<Callback> {
  explicit TerminateOnNaN(const TerminateOnNaNOptions& options = {});
};

}  // namespace lamina
