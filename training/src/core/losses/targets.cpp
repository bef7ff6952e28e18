#include "core/losses/targets.h"

#include <lamina/graph/error.h>
#include <lamina/graph/ops.h>

#include <cmath>

#include "core/losses/weighting.h"

namespace lamina::detail {
namespace {

bool lacks_last_axis(const Tensor& shorter, const Tensor& longer) {
  return shorter.rank() + 1 == longer.rank() && longer.shape().back() == 1;
}

/// Keras adds the axis to a vector, and takes it from anything larger.
void match_ranks(Tensor& shorter, Tensor& longer) {
  if (shorter.rank() == 1) {
    shorter = ops::expand_dims(shorter, -1);
  } else {
    longer = ops::squeeze(longer, -1);
  }
}

}  // namespace

std::pair<Tensor, Tensor> of_one_rank(Tensor y_true, Tensor y_pred) {
  if (lacks_last_axis(y_true, y_pred)) match_ranks(y_true, y_pred);
  if (lacks_last_axis(y_pred, y_true)) match_ranks(y_pred, y_true);
  return {std::move(y_true), std::move(y_pred)};
}

std::pair<Tensor, Tensor> aligned(const Tensor& y_true, const Tensor& y_pred) {
  const auto [targets, predictions] = of_one_rank(ops::cast(y_true, arithmetic_type(y_pred.dtype())), y_pred);
  require(compatible(targets.shape(), predictions.shape()), "the targets have shape {}, but the output has {}.",
          y_true.shape(), y_pred.shape());
  // Whatever their unknown lengths turn out to be, they must not broadcast.
  return {ops::reshape(targets, predictions.shape()), predictions};
}

Tensor class_labels(const Tensor& y_true, const Tensor& y_pred, int class_axis) {
  const int axis = y_pred.shape().axis(class_axis);
  Shape expected = y_pred.shape();
  expected.erase(expected.begin() + axis);
  Tensor labels = y_true.rank() == y_pred.rank() && y_true.shape()[axis] == 1 ? ops::squeeze(y_true, axis) : y_true;
  require(compatible(labels.shape(), expected),
          "the output has shape {}, so its class labels need shape {}, but they have {}.{}", y_pred.shape(), expected,
          y_true.shape(),
          compatible(y_true.shape(), y_pred.shape()) ? " For one-hot targets, use the loss or metric without 'sparse'."
                                                     : "");
  return labels;
}

Tensor value_at_label(const Tensor& labels, const Tensor& y_pred) {
  const Tensor is_label = ops::one_hot(labels, y_pred.shape().back(), DType::boolean);
  return ops::sum(ops::where(ops::reshape(is_label, y_pred.shape()), y_pred, 0), {.axis = -1});
}

double largest_squarable(DType dtype) {
  return std::sqrt(dtype == DType::float64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max());
}

Tensor without_masked_gaps(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
  if (!is_floating(y_true.dtype())) return y_true;
  Tensor targets = y_true;
  for (const Tensor& weights : {sample_weight, y_pred.mask()}) {
    if (!weights.defined() || !lines_up(weights, y_true)) continue;
    const Tensor counts = ops::not_equal(lined_up(weights, y_true), 0);
    targets = ops::where(ops::logical_or(counts, ops::abs(targets) <= largest_squarable(y_true.dtype())), targets, 0);
  }
  return targets;
}

}  // namespace lamina::detail
