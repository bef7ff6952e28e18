#pragma once

// From a config's `data` section to checked datasets. data/ has the tables, texts and pictures.

#include "core/base/advice.h"
#include "core/datasets/folds.h"
#include "jobs/job_config.h"
#include "jobs/job_data.h"

namespace lamina::detail {

/// `x`, `y` and `sample_weight` are each one source or a list. Only the number of inputs is checked.
Dataset open_arrays(const Model& model, const Config& x, const Config& y, const Config& sample_weight);
/// One part of the data, such as `data.validation`, which errors call `name`.
Dataset load_section(const Model& model, const Config& section, const char* name, Advice& advice);

/// Reads a config's `data`, as its `fit` says.
struct DataReader {
  const Config& config;
  const Model& model;
  const FitSection& settings;
  bool is_federated;
  Advice& advice;

  /// Validation and callbacks are the server's.
  bool has_only_clients() const;
  void require_batches(const Dataset& rows) const;
  /// `data.validation`, if there is one.
  std::optional<Dataset> validation() const;
  /// Split, and with the classes' weights.
  PreparedData all(const JobData& training, const Fold* fold) const;

 private:
  void split(PreparedData& rows, SplitRule rule) const;
  /// Null if there is none.
  const Config* validation_section() const;
  Location place_of(const char* key) const;
};

}  // namespace lamina::detail
