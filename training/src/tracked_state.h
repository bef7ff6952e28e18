#pragma once

#include <lamina/training/model.h>

#include <map>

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
  void save(const std::string& path) const;
  void load(const std::string& path) const;
};

}  // namespace lamina::detail
