#include "core/losses/loss_functions.h"

#include <lamina/graph/control_flow.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>

#include <algorithm>
#include <numbers>

#include "core/losses/targets.h"

namespace lamina::detail {
namespace {

Tensor last_mean(const Tensor& x) { return ops::mean(x, {.axis = -1}); }
Tensor clipped(const Tensor& probabilities) { return ops::clip(probabilities, epsilon, 1 - epsilon); }

Tensor log_sum_exp(const Tensor& x, int axis) {
  const Tensor largest = ops::stop_gradient(ops::max(x, {.axis = axis}));
  return largest + ops::log(ops::sum(ops::exp(x - ops::expand_dims(largest, axis)), {.axis = axis}));
}

Tensor hinge_margins(const Tensor& targets, const Tensor& y) {
  const Tensor is_other = ops::logical_and(ops::not_equal(targets, 0), ops::not_equal(targets, 1));
  // A batch of only 0 and 1 stands for -1 and 1.
  const Tensor signs = ops::where(ops::sum(ops::cast(is_other, y.dtype())) > 0, targets, 2 * targets - 1);
  return ops::maximum(1 - signs * y, 0);
}

Tensor unit_length(const Tensor& x, int axis) {
  return x * ops::rsqrt(ops::maximum(ops::sum(ops::square(x), {.axis = axis, .keepdims = true}), epsilon * epsilon));
}

/// Undefined if `y_pred` holds probabilities that did not come straight from `activation`.
Tensor logits_behind(const Tensor& y_pred, bool from_logits, std::string_view activation) {
  const Tensor logits = logits_of(y_pred, activation);
  return logits.defined() || !from_logits ? logits : y_pred;
}

/// A softmax's logits count only if it ran over the axis of the classes.
Tensor class_logits(const Tensor& y_pred, bool from_logits, int axis) {
  if (y_pred.shape().axis(axis) == y_pred.rank() - 1) return logits_behind(y_pred, from_logits, "softmax");
  return from_logits ? y_pred : Tensor();
}

Tensor smoothed(const Tensor& targets, double smoothing, const Operand& classes) {
  return smoothing > 0 ? targets * (1 - smoothing) + ops::ones({}, targets.dtype()) * smoothing / classes : targets;
}

/// Keras counts the classes along the last axis here, whichever holds them.
Tensor smoothed_classes(const Tensor& targets, double smoothing) {
  return smoothed(targets, smoothing, ops::size(targets, -1, targets.dtype()));
}

Tensor binary_terms(const Tensor& targets, const Tensor& x, bool is_logits) {
  const Tensor if_one = is_logits ? ops::softplus(-x) : -ops::log(clipped(x));
  const Tensor if_zero = is_logits ? ops::softplus(x) : -ops::log(1 - clipped(x));
  return targets * if_one + (1 - targets) * if_zero;
}

void require_no_class_numbers(const Tensor& y_true, const Tensor& y_pred) {
  require(y_true.rank() != y_pred.rank() - 1,
          "the targets have shape {}, but the output has {}. For class numbers, use sparse_categorical_crossentropy.",
          y_true.shape(), y_pred.shape());
}

Tensor normalized(const Tensor& shares, int axis) {
  return clipped(shares / ops::sum(shares, {.axis = axis, .keepdims = true}));
}

/// Each row of `x` moved one place to the right, behind `first`.
Tensor shifted(const Tensor& first, const Tensor& x) {
  return ops::reshape(ops::slice(ops::concatenate({first, x}, 1), {.axis = 1, .stop = -1}), x.shape());
}

/// Where the axes include the rows, the sum has those of all ranks.
Tensor sum_of_batch(const Tensor& x, const IntList& axes) {
  const Tensor sum = ops::sum(x, {.axis = axes});
  const bool has_rows =
      axes.empty() || std::ranges::any_of(axes, [&](int64_t axis) { return x.shape().axis(axis) == 0; });
  return has_rows ? replica_mean(per_share(sum)) : sum;
}

}  // namespace

Tensor vector_of(const std::vector<double>& numbers, DType dtype) {
  return detail::converted(tensor(numbers, {std::ssize(numbers)}), dtype);
}

Tensor squared_error(const Tensor& targets, const Tensor& y) { return last_mean(ops::square(y - targets)); }
Tensor absolute_error(const Tensor& targets, const Tensor& y) { return last_mean(ops::abs(y - targets)); }

Tensor percentage_error(const Tensor& targets, const Tensor& y) {
  return 100 * last_mean(ops::abs(y - targets) / ops::maximum(ops::abs(targets), epsilon));
}

Tensor squared_log_error(const Tensor& targets, const Tensor& y) {
  return squared_error(ops::log1p(ops::maximum(targets, epsilon)), ops::log1p(ops::maximum(y, epsilon)));
}

Tensor log_cosh(const Tensor& targets, const Tensor& y) {
  const Tensor error = y - targets;
  return last_mean(error + ops::softplus(-2 * error) - std::numbers::ln2);
}

Tensor poisson(const Tensor& targets, const Tensor& y) { return last_mean(y - targets * ops::log(y + epsilon)); }

Tensor kl_divergence(const Tensor& targets, const Tensor& y) {
  const Tensor p = ops::clip(targets, epsilon, 1);
  return ops::sum(p * ops::log(p / ops::clip(y, epsilon, 1)), {.axis = -1});
}

Tensor hinge(const Tensor& targets, const Tensor& y) { return last_mean(hinge_margins(targets, y)); }
Tensor squared_hinge(const Tensor& targets, const Tensor& y) {
  return last_mean(ops::square(hinge_margins(targets, y)));
}

Tensor categorical_hinge(const Tensor& targets, const Tensor& y) {
  return ops::maximum(ops::max((1 - targets) * y, {.axis = -1}) - ops::sum(targets * y, {.axis = -1}) + 1, 0);
}

Tensor huber(const Tensor& y_true, const Tensor& y_pred, const HuberOptions& options) {
  const auto [targets, y] = aligned(y_true, y_pred);
  const Tensor distance = ops::abs(y - targets);
  return last_mean(ops::where(distance <= options.delta, 0.5 * ops::square(distance),
                              options.delta * (distance - options.delta / 2)));
}

Tensor negative_cosine(const Tensor& y_true, const Tensor& y_pred, const CosineOptions& options) {
  const auto [targets, y] = aligned(y_true, y_pred);
  return -ops::sum(unit_length(targets, options.axis) * unit_length(y, options.axis), {.axis = options.axis});
}

Tensor dice(const Tensor& y_true, const Tensor& y_pred, const DiceOptions& options) {
  const auto [targets, y] = aligned(y_true, y_pred);
  return 1 - 2 * sum_of_batch(targets * y, options.axis) / (sum_of_batch(targets + y, options.axis) + epsilon);
}

Tensor tversky(const Tensor& y_true, const Tensor& y_pred, const TverskyOptions& options) {
  const auto [targets, y] = aligned(y_true, y_pred);
  // In Keras, alpha weighs what is missed, and beta what is found wrongly.
  const Tensor shared = sum_of_batch(targets * y, options.axis),
               errors =
                   sum_of_batch(options.alpha * targets * (1 - y) + options.beta * (1 - targets) * y, options.axis);
  return 1 - shared / (shared + errors + epsilon);
}

Tensor binary_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options) {
  const Tensor logits = logits_behind(y_pred, options.from_logits, "sigmoid");
  const auto [targets, x] = aligned(y_true, logits.defined() ? logits : y_pred);
  return ops::mean(binary_terms(smoothed(targets, options.label_smoothing, 2), x, logits.defined()),
                   {.axis = options.axis});
}

Tensor binary_focal(const Tensor& y_true, const Tensor& y_pred, const BinaryFocalOptions& options) {
  const Tensor logits = options.from_logits ? y_pred : logits_of(y_pred, "sigmoid");
  const auto [hard, x] = aligned(y_true, logits.defined() ? logits : y_pred);
  const Tensor targets = smoothed(hard, options.label_smoothing, 2), p = logits.defined() ? ops::sigmoid(x) : x;
  const Tensor doubt = targets * (1 - p) + (1 - targets) * p;
  // At 0, a power below 1 has no gradient.
  Tensor terms = ops::power(ops::maximum(doubt, 1e-30), options.gamma) * binary_terms(targets, x, logits.defined());
  if (options.apply_class_balancing) terms = terms * (targets * options.alpha + (1 - targets) * (1 - options.alpha));
  return ops::mean(terms, {.axis = options.axis});
}

Tensor categorical_crossentropy(const Tensor& y_true, const Tensor& y_pred, const CrossentropyOptions& options) {
  require_no_class_numbers(y_true, y_pred);
  const Tensor logits = class_logits(y_pred, options.from_logits, options.axis);
  auto [targets, x] = aligned(y_true, logits.defined() ? logits : y_pred);
  targets = ops::moveaxis(smoothed_classes(targets, options.label_smoothing), options.axis, -1);
  x = ops::moveaxis(x, options.axis, -1);
  if (logits.defined()) return ops::softmax_cross_entropy(x, targets);
  return -ops::sum(targets * ops::log(normalized(x, -1)), {.axis = -1});
}

Tensor categorical_focal(const Tensor& y_true, const Tensor& y_pred, const CategoricalFocalOptions& options) {
  require_no_class_numbers(y_true, y_pred);
  const auto [targets, x] = aligned(y_true, y_pred);
  require(options.alpha.size() == 1 || compatible(x.shape().back(), std::ssize(options.alpha)),
          "'alpha' has {} numbers, but the output has shape {}.", options.alpha.size(), x.shape());
  const Tensor p = normalized(options.from_logits ? ops::softmax(x, options.axis) : x, options.axis);
  const Tensor factors = vector_of(options.alpha, x.dtype()) * ops::power(1 - p, options.gamma);
  return -ops::sum(factors * smoothed_classes(targets, options.label_smoothing) * ops::log(p), {.axis = options.axis});
}

Tensor sparse_crossentropy(const Tensor& y_true, const Tensor& y_pred, const SparseCrossentropyOptions& options) {
  const Tensor labels = class_labels(y_true, y_pred, options.axis);
  const Tensor logits = class_logits(y_pred, options.from_logits, options.axis);
  const Tensor scores = ops::moveaxis(logits.defined() ? logits : ops::log(clipped(y_pred)), options.axis, -1);
  if (!options.ignore_class) return ops::sparse_softmax_cross_entropy(scores, labels);
  const Tensor counts = ops::not_equal(labels, *options.ignore_class);
  const Tensor values = ops::sparse_softmax_cross_entropy(scores, ops::where(counts, labels, 0));
  const Tensor mask = ops::reshape(counts, values.shape());
  return ops::where(mask, values, 0).with_mask(mask);
}

Tensor generalized_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                                const GeneralizedCrossEntropyOptions& options) {
  const Tensor p = value_at_label(class_labels(y_true, y_pred, -1), y_pred);
  return (1 - ops::power(p, options.q)) / options.q;
}

Tensor circle(const Tensor& y_true, const Tensor& y_pred, const CircleOptions& options) {
  require(y_pred.rank() == 2, "Circle needs an embedding for each row, but the output has shape {}.", y_pred.shape());
  const Dim rows = y_pred.shape()[0];
  const auto pairs_with_equal = [&](const Tensor& x) {
    return ops::equal(ops::reshape(x, {rows, 1}), ops::reshape(x, {1, rows}));
  };
  const Tensor same = pairs_with_equal(ops::cast(class_labels(y_true, y_pred, -1), DType::int32));
  const Tensor positive =
      options.remove_diagonal ? ops::logical_and(same, ops::logical_not(pairs_with_equal(ops::arange(rows)))) : same;
  const Tensor distance = ops::maximum(1 - ops::matmul(y_pred, ops::transpose(y_pred)), 0);
  const auto pooled = [&](const Tensor& pairs, const Tensor& weight, const Tensor& excess) {
    // So low that a row without such pairs has a loss of 0.
    return log_sum_exp(ops::where(pairs, options.gamma * ops::maximum(weight, 0) * excess, -1e30), 1);
  };
  const double margin = options.margin;
  const Tensor values = ops::softplus(pooled(positive, distance + margin, distance - margin) +
                                      pooled(ops::logical_not(same), 1 + margin - distance, 1 - margin - distance));
  return values.with_mask(values > 0);
}

Tensor ctc(const Tensor& y_true, const Tensor& y_pred, const LossOptions& /*options*/) {
  require(y_true.rank() == 2 && y_pred.rank() == 3,
          "CTC needs labels (batch, length) and logits (batch, time, classes), got {} and {}.", y_true.shape(),
          y_pred.shape());
  // The logarithm of 0, but finite, as on Keras's JAX backend.
  constexpr double never = -1e5;
  const DType dtype = y_pred.dtype();
  const Dim rows = y_pred.shape()[0], length = y_true.shape()[1];
  const Tensor labels = ops::reshape(ops::cast(y_true, DType::int32), {rows, length}), logs = ops::log_softmax(y_pred);
  const Tensor of_labels = ops::matmul(logs, ops::transpose(ops::one_hot(labels, y_pred.shape()[2], dtype), {0, 2, 1}));
  const Tensor of_blank = ops::slice(logs, {.axis = 2, .stop = 1});
  const Tensor repeats = ops::equal(labels, shifted(ops::zeros({rows, 1}, DType::int32), labels));
  const auto any_of = [](const Tensors& paths) { return log_sum_exp(ops::stack(paths), 0); };

  // The log-probabilities of having come to the blanks before all labels, to each label, and to the blanks after it.
  const auto step = [&](const Tensors& state, const Tensors& now) {
    const Tensor &start = state[0], &at = state[1], &after = state[2];
    const Tensor straight_on = ops::where(repeats, never, shifted(ops::full({rows, 1}, never, dtype), at));
    const Tensors next = {start + now[1], any_of({at, shifted(start, after), straight_on}) + now[0],
                          any_of({at, after}) + now[1]};
    return std::pair(next, Tensors());
  };
  const Tensor unreached = ops::full({rows, length}, never, dtype);
  const Tensors end = scan(step, Tensors{ops::zeros({rows, 1}, dtype), unreached, unreached},
                           Tensors{ops::moveaxis(of_labels, 1, 0), ops::moveaxis(of_blank, 1, 0)})
                          .first;
  const Tensor count = ops::sum(ops::cast(ops::not_equal(labels, 0), dtype), {.axis = 1});
  return -ops::where(count > 0, value_at_label(count - 1, any_of({end[1], end[2]})), ops::squeeze(end[0], 1));
}

}  // namespace lamina::detail
