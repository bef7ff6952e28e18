#pragma once

// The loops of fit and evaluate, which a Model and a Trainer share.

#include <lamina/io/detail/model_file.h>
#include <lamina/training/model.h>

#include "datasets/batches.h"
#include "fit/divergence.h"
#include "fit/fit_data.h"
#include "run/history_file.h"
#include "saving/restoration.h"

namespace lamina::detail {

enum class Phase : uint8_t { train, test };

/// What the loops run.
class Steps {
 public:
  virtual ~Steps() = default;

  virtual const Trainee& trainee() const = 0;
  /// In the types that the steps take. `prefix` goes before the arrays' names in errors.
  virtual Dataset checked(const Dataset& data, const std::string& prefix) = 0;
  virtual OutputLosses losses() const { return {}; }
  /// Of checked data. Refuses data or settings that the phase's step cannot take.
  virtual Batches batches(Phase phase, const Dataset& data, int batch_size) = 0;
  virtual void run(Phase phase, const Data& batch) = 0;
  virtual Logs logs(Phase phase) const = 0;
  virtual void reset_logs() = 0;
  virtual std::vector<Metric> metrics() const = 0;
  /// Shows it the running sum of each loss, under its name in the training logs.
  virtual void show_losses(LossWatch& watch) const = 0;

  /// The outermost ones.
  virtual std::vector<Layer> layers() const = 0;
  /// The sections that describe the trainee, for a resumed run to compare. Refuses one that cannot be saved.
  virtual Config settings() const = 0;
  /// All variables that a step reads or writes.
  virtual io::ModelFile snapshot() const = 0;
  virtual Restoration restoration(const io::ModelFile& snapshot) const = 0;
};

/// Those of a model's own `fit`. The model must outlive them.
std::unique_ptr<Steps> steps_for(const Model& model);

/// What a Job adds to a `fit` with an `output`.
struct RunOptions {
  /// More sections that a resumed run must share with the first one.
  Config settings = {};
  /// For messages.
  const char* resume_option = "`.resume = true`";
  /// Writes more files: after model.keras and before the run counts as finished, or when it has diverged.
  std::function<void(const EpochRecords& history, const std::string& failure)> on_end = {};
  /// Messages then speak of rounds: epochs of one step.
  bool has_rounds = false;
  /// RunState's, for a run that has no checkpoint yet.
  int defaults = 2;
};

History fit(Steps& steps, const Dataset& data, const FitOptions& options);
/// Does not look at the options that `data` has come from.
History fit_checked(Steps& steps, const FitData& data, const FitOptions& options, const RunOptions& run);
Logs evaluate(Steps& steps, const Dataset& data, const EvaluateOptions& options);
/// Ranks must call it inside `in_parallel`.
Logs evaluate_checked(Steps& steps, const Dataset& data, const EvaluateOptions& options);

/// Refuses options that are at odds with the dataset's own.
void require_fitting(const Dataset& data, int batch_size, const Tensors& sample_weight = {});

/// What callbacks are told before a `fit`. It points into `steps`.
FitPlan plan_of(const Steps& steps, bool validates);

}  // namespace lamina::detail
