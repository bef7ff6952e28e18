#pragma once

// The loops of fit and evaluate, which a Model and a Trainer share.

#include <lamina/training/model.h>

#include "batches.h"
#include "fit_data.h"

namespace lamina::detail {

enum class Phase : uint8_t { train, test };

/// A loss or a weight is no longer finite.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

/// What the loops run.
class Steps {
 public:
  virtual ~Steps() = default;

  virtual const Trainee& trainee() const = 0;
  /// In the types that the steps take. `prefix` goes before the arrays' names in errors.
  virtual Data checked(const Data& data, const std::string& prefix) = 0;
  virtual OutputLosses losses() const { return {}; }
  /// Of checked data. Refuses data or settings that the phase's step cannot take.
  virtual Batches batches(Phase phase, const Data& data, int batch_size) = 0;
  virtual void run(Phase phase, const Data& batch) = 0;
  virtual Logs logs(Phase phase) const = 0;
  virtual void reset_logs() = 0;
  virtual std::vector<Metric> metrics() const = 0;
  /// The name in the training logs of a loss that is not finite, if there is one. Cheap enough for every step.
  virtual std::optional<std::string> diverged_loss() const = 0;
};

History fit(Steps& steps, const Data& data, const FitOptions& options);
Logs evaluate(Steps& steps, const Data& data, const EvaluateOptions& options);

/// What callbacks are told before a `fit`.
FitPlan plan_of(const Steps& steps, bool validates);
/// Calls `use` with that of a model.
void with_plan_of(const Model& model, bool validates, const std::function<void(FitPlan&)>& use);

/// The name of a trainable weight that is not finite, if there is one.
std::optional<std::string> diverged_weight(const Trainee& trainee);

using Hook = void (Callback::*)(Progress&);
void notify(const Callbacks& callbacks, Hook hook, Progress& progress);
void require_callbacks(const Callbacks& callbacks);

}  // namespace lamina::detail
