#pragma once

// Gives each built-in metric a classifier's targets and predictions in the form that the metric is defined for.

#include <lamina/training/metrics.h>

#include "core/losses/output_kind.h"

namespace lamina::detail {

/// `metric.update_state` for a model's output of this kind, which is trained with `loss`. A user's metric gets the
/// tensors as they are. An error names the metric. With `by_steps`, each step that has a label counts as a sample, so
/// that batches of different lengths weigh by their tokens.
void update_metric(const Metric& metric, const OutputKind& kind, const std::optional<Loss>& loss, const Tensor& y_true,
                   const Tensor& y_pred, const Tensor& sample_weight, bool by_steps = false);

}  // namespace lamina::detail
