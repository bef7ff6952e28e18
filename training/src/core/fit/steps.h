#pragma once

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"
#include "core/datasets/batches.h"
#include "core/fit/divergence.h"
#include "core/losses/output_losses.h"

namespace lamina::detail {

enum class Phase : uint8_t { train, test };

/// What the loops run.
class Steps {
 public:
  virtual ~Steps() = default;

  virtual const Trainee& trainee() const = 0;
  /// The data in the types that the steps take. `prefix` goes before the arrays' names in errors.
  virtual Dataset checked(const Dataset& data, const std::string& prefix) = 0;
  virtual OutputLosses losses() const { return {}; }
  /// The batches of checked data. Refuses data or settings that the phase's step cannot take.
  virtual Batches batches(Phase phase, const Dataset& data, int batch_size) = 0;
  virtual void run(Phase phase, const Data& batch) = 0;
  virtual Logs logs(Phase phase) const = 0;
  virtual void reset_logs() = 0;
  virtual std::vector<Metric> metrics() const = 0;
  /// Shows `watch` the running sum of each loss, under its name in the training logs.
  virtual void show_losses(LossWatch& watch) const = 0;

  /// The outermost layers.
  virtual std::vector<Layer> layers() const = 0;
  /// The sections that describe the trainee, for a resumed run to compare. Refuses one that cannot be saved.
  virtual Config settings() const = 0;
  /// All variables that a step reads or writes.
  virtual io::ModelFile snapshot() const = 0;
  virtual Restoration restoration(const io::ModelFile& snapshot) const = 0;
};

}  // namespace lamina::detail
