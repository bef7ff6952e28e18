#pragma once

// `lamina train --sweep … --folds K`, for C++ programs.

#include <lamina/training/job.h>

namespace lamina {

struct SweepOptions {
  /// The settings to vary, each `a.b=VALUE,VALUE,…`, as with --sweep. Each combination of their values is a trial.
  std::vector<std::string> axes = {};
  /// Trains each trial this many times, each time validating on another part of the training rows.
  std::optional<int> folds = {};
  /// The options of every trial's job. Their `output` is the folder that holds theirs.
  JobOptions job = {};
  /// The log that ranks the trials, such as "val_accuracy". Where its name does not tell whether more is better, write
  /// "max:NAME" or "min:NAME". Default: the loss without penalties, on the validation rows if all trials have some.
  std::string rank_by = {};
};

struct Trial {
  /// The name of the trial's folder: "trial-1".
  std::string name;
  /// Each axis's key and value, as they were written.
  std::vector<std::pair<std::string, std::string>> settings = {};
  /// The logs of the epoch whose model the trial saved; the `val_` ones are that model's. With folds, they are the
  /// means, and include `val_loss_std`.
  Logs logs = {};
  /// The error's message, if the trial diverged. It then has no logs.
  std::string failure = {};
  /// The value that ranks the trial, measured on the model that it saved. With folds, it is the mean.
  std::optional<double> score = {};
};

/// Runs of one config with different settings.
class Sweep {
 public:
  /// Checks every trial as a Job does, and the output folder. Nothing is written.
  Sweep(const std::string& config_path, const SweepOptions& options);

  /// Trains each trial in a container of its own and then resets that, which closes this process's open Runners. Gives
  /// the trials ranked by their `score`, as sweep.csv holds them.
  std::vector<Trial> train() const;

  size_t trial_count() const;
  const std::string& output() const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

/// A table with a row for each trial, in the order given.
std::string sweep_table(const std::vector<Trial>& trials);

}  // namespace lamina
