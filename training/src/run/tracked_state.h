#pragma once

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// All that a Trainer tracks, each kind in the order in which it was added.
struct TrackedState {
  template <class Handle>
  using Named = std::vector<std::pair<std::string, Handle>>;

  Named<Layer> layers;
  Named<Optimizer> optimizers;
  Named<Variable> variables;
  Named<Metric> metrics;

  /// All variables, with the slots that the optimizers have made so far.
  Variables all_variables() const;
  /// What a resumed run compares besides the variables' paths and shapes.
  Config settings() const;
  io::ModelFile snapshot() const;
  /// Refuses a file of which anything does not fit.
  Restoration restoration(const io::ModelFile& file) const;
};

}  // namespace lamina::detail
