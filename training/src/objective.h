#pragma once

#include <lamina/training/model.h>

#include "running_mean.h"

namespace lamina::detail {

/// The losses and metrics of a model's outputs, and their state in an epoch.
class Objective {
 public:
  struct Output {
    std::string name;
    std::optional<Loss> loss = {};
    double loss_weight = 1;
    std::vector<Metric> metrics = {};
    RunningMean mean_loss = {};
  };

  Objective(const CompileOptions& options, const std::vector<std::string>& output_names);

  /// The weighted sum of the losses. It also adds the batch to the logs.
  Tensor score(const Tensors& y_true, const Tensors& y_pred) const;
  Logs logs() const;
  void reset() const;
  /// Cheap enough for every step.
  bool loss_is_finite() const;

  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  std::vector<Output> outputs_;
  /// As in Keras, each loss has a log of its own only if there are several.
  int loss_count_ = 0;
  RunningMean mean_loss_;
};

/// With an item for each output in `loss` and in `loss_weights`, as a list if there are several. Keras fails on most
/// other forms that `compile` takes, and gives weights by name to a list of losses in the names' alphabetical order.
CompileOptions with_losses_in_order(CompileOptions options, const std::vector<std::string>& output_names);

}  // namespace lamina::detail
