#pragma once

#include <lamina/training/optimizers.h>

namespace lamina::detail {

/// What a LossScaleOptimizer adds to its inner optimizer.
struct LossScale {
  explicit LossScale(const LossScaleOptimizerOptions& options);

  /// In Keras's order.
  Variables variables() const { return {good_steps, scale}; }
  /// Halves the scale after a step that was left out, and doubles it after enough good ones in a row.
  void adjust(const Tensor& is_finite) const;
  /// As before the first step.
  void reset() const;
  Config config(Config inner_optimizer) const;

  std::string name;
  double initial_scale;
  int growth_steps;
  Variable good_steps, scale;
};

/// A scalar: whether none of these holds NaN or an infinity. A sparse gradient stays sparse.
Tensor all_finite(const Tensors& gradients);

void add_loss_scale_optimizer(Registry<Optimizer>& registry);

}  // namespace lamina::detail
