#pragma once

#include <lamina/graph/internal/base.h>
#include <lamina/training/model.h>

#include "core/metrics/running_mean.h"
#include "core/model/output_kinds.h"

namespace lamina::detail {

/// The losses and metrics of a model's outputs, and their state in an epoch.
class Objective {
 public:
  /// One of several losses whose weighted sum is an output's loss.
  struct Term {
    Loss loss;
    double weight = 1;
    RunningMean mean = {};
  };

  struct Output {
    std::string name;
    /// Of a sum of losses, it is the one that decides the form of the targets.
    std::optional<Loss> loss = {};
    double loss_weight = 1;
    std::vector<Metric> metrics = {}, weighted_metrics = {};
    /// Stays empty while it would equal the whole loss.
    RunningMean mean_loss = {};
    /// The standard deviation of each column of the target, where the model learns it standardized.
    std::vector<double> deviations = {};
    /// It is empty unless the output has several losses.
    std::vector<Term> terms = {};

    std::vector<Metric> all_metrics() const;
  };

  Objective(const CompileOptions& options, const std::vector<std::string>& output_names,
            std::shared_ptr<const OutputKinds> kinds);

  void set_deviations(size_t output, std::vector<double> deviations);
  /// From now on, the pixels of weight 0 count for no loss and no metric. They are those that a mask leaves unlabelled.
  void skip_unweighted_pixels() { skips_unweighted_pixels_ = true; }
  /// From now on, the targets are a language model's next tokens. The logs are means over those that count, and give
  /// the perplexity.
  void count_tokens() { counts_tokens_ = true; }
  bool counts_tokens() const { return counts_tokens_; }

  /// What to minimize: the weighted sum of the outputs' losses, and the layers' own. It also adds the batch to the
  /// logs.
  Tensor score(const Data& batch, const Tensors& y_pred, const Tensors& layer_losses) const;
  /// The parts of `score` for one output. The loss is undefined where the output has none.
  Tensor loss_of(size_t output, const Data& batch, const Tensor& y_pred) const;
  void update_metrics(size_t output, const Data& batch, const Tensor& y_pred) const;

  Logs logs() const;
  /// The mean loss so far, without what layers and regularizers add to the outputs' losses.
  double loss_of_outputs() const;
  void reset() const;
  /// All that `reset` resets.
  Variables variables() const;
  const Variable& loss_sum() const { return mean_loss_.total; }

  bool has_loss() const { return loss_count_ > 0; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  /// What `score` is once tokens are counted.
  Tensor score_tokens(const Data& batch, const Tensor& y_pred, const Tensors& layer_losses) const;
  /// What to minimize for an output whose `loss` is in its target's unit.
  Tensor minimized_for(size_t output, const Data& batch, const Tensor& y_pred, const Tensor& loss) const;

  std::vector<Output> outputs_;
  /// As in Keras, each loss has a log of its own only if there are several.
  int loss_count_ = 0;
  RunningMean mean_loss_;
  std::shared_ptr<const OutputKinds> kinds_;
  /// The callbacks of a run that lamina 0.1.0 began compare its logs with those of metrics that took outputs as they
  /// came.
  bool has_first_metrics_ = FirstDefaults::apply();
  bool skips_unweighted_pixels_ = false;
  bool counts_tokens_ = false;
};

/// Whether any output has a loss or a metric.
bool takes_targets(const CompileOptions& options);

/// Adds the metric's result under this name, or a vector's items as "name[0]", "name[1]", …
void add_result(Logs& logs, const std::string& name, const Tensor& result);

/// With an item for each output in `loss` and in `loss_weights`, as a list if there are several. Keras fails on most
/// other forms that `compile` takes, and gives weights by name to a list of losses in the names' alphabetical order.
CompileOptions with_losses_in_order(CompileOptions options, const std::vector<std::string>& output_names);
/// The same for metrics that go by their outputs' names.
CompileOptions with_metrics_in_order(CompileOptions options, const std::vector<std::string>& output_names);

}  // namespace lamina::detail
