#pragma once

#include <lamina/training/model.h>

#include "metrics/running_mean.h"

namespace lamina::detail {

/// The losses and metrics of a model's outputs, and their state in an epoch.
class Objective {
 public:
  struct Output {
    std::string name;
    std::optional<Loss> loss = {};
    double loss_weight = 1;
    std::vector<Metric> metrics = {}, weighted_metrics = {};
    RunningMean mean_loss = {};

    std::vector<Metric> all_metrics() const;
  };

  Objective(const CompileOptions& options, const std::vector<std::string>& output_names);

  /// What to minimize: the weighted sum of the outputs' losses, and the layers' own. It also adds the batch to the
  /// logs.
  Tensor score(const Data& batch, const Tensors& y_pred, const Tensors& layer_losses) const;
  Logs logs() const;
  void reset() const;
  /// All that `reset` resets.
  Variables variables() const;
  const Variable& loss_sum() const { return mean_loss_.total; }

  bool has_loss() const { return loss_count_ > 0; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  std::vector<Output> outputs_;
  /// As in Keras, each loss has a log of its own only if there are several.
  int loss_count_ = 0;
  RunningMean mean_loss_;
};

/// Whether any output has a loss or a metric.
bool takes_targets(const CompileOptions& options);

/// Adds the metric's result under this name, or a vector's items as "name[0]", "name[1]", …
void add_result(Logs& logs, const std::string& name, const Tensor& result);

/// With an item for each output in `loss` and in `loss_weights`, as a list if there are several. Keras fails on most
/// other forms that `compile` takes, and gives weights by name to a list of losses in the names' alphabetical order.
CompileOptions with_losses_in_order(CompileOptions options, const std::vector<std::string>& output_names);

}  // namespace lamina::detail
