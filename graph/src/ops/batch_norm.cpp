#include "ops/batch_norm.h"

#include <numeric>

#include "ops/checks.h"
#include "ops/promote.h"

namespace lamina {
namespace prim {
namespace {

ops::ReduceOptions all_but_channels(const Tensor& x) {
  Ints axes(x.rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return {.axis = axes};
}

/// Requires that inputs 1 to `vectors` have a value for each channel of input 0.
Spec channel_spec(const Specs& inputs, size_t vectors) {
  require(inputs[0].rank() >= 2, "batch_norm needs shape (batch, …, channels), got {}.", inputs[0].shape);
  for (size_t i = 1; i <= vectors; ++i) {
    require(compatible(inputs[i].shape, {inputs[0].shape.back()}),
            "batch_norm needs a value for each channel of {}, got {}.", inputs[0].shape, inputs[i].shape);
  }
  return inputs[1];
}

}  // namespace

Specs BatchNorm::infer(const Specs& inputs) {
  common_float(inputs, 3, name);
  const Spec channels = channel_spec(inputs, 2);
  return {inputs[0], channels, channels};
}

Tensors BatchNorm::vjp(const Backward& backward) const {
  const Tensor &x = backward.x(), &mean = backward.outputs[1], &variance = backward.outputs[2];
  const Tensor &dmean = backward.gradients[1], &dvariance = backward.gradients[2];
  Tensors gradients = {Tensor()};
  if (backward.dy().defined())
    gradients = record(BatchNormGrad{epsilon}, {x, backward.x(1), mean, variance, backward.dy()});
  if (!dmean.defined() && !dvariance.defined()) return gradients;

  const Tensor count = ops::size(x, all_but_channels(x).axis, x.dtype());
  Tensor dx = gradients[0].defined() ? gradients[0] : ops::zeros_like(x);
  if (dmean.defined()) dx = dx + dmean / count;
  if (dvariance.defined()) dx = dx + (x - mean) * (2 * dvariance / count);
  gradients[0] = dx;
  return gradients;
}

Tensors BatchNorm::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor rough_mean = ops::mean(x, all_but_channels(x)), centered = x - rough_mean;
  // What rounding took from the mean. It counts where the mean dwarfs the deviation.
  const Tensor rest = ops::mean(centered, all_but_channels(x)), mean = rough_mean + rest;
  const Tensor spread = ops::mean(ops::square(centered), all_but_channels(x)) - ops::square(rest);
  const Tensor variance = ops::where(spread < 0, 0, spread);
  return {(x - mean) * (inputs[1] * ops::rsqrt(variance + epsilon)) + inputs[2], mean, variance};
}

Specs BatchNormGrad::infer(const Specs& inputs) {
  common_float(inputs, 5, name);
  const Spec channels = channel_spec(inputs, 3);
  require(compatible(inputs[0].shape, inputs[4].shape), "batch_norm's gradient needs shape {}, got {}.",
          inputs[0].shape, inputs[4].shape);
  return {inputs[0], channels, channels};
}

Tensors BatchNormGrad::decompose(const Tensors& inputs) const {
  const Tensor &x = inputs[0], &gamma = inputs[1], &mean = inputs[2], &variance = inputs[3], &dy = inputs[4];
  const ops::ReduceOptions rows = all_but_channels(x);
  const Tensor inverse_deviation = ops::rsqrt(variance + epsilon), normalized = (x - mean) * inverse_deviation;
  const Tensor dbeta = ops::sum(dy, rows), dgamma = ops::sum(dy * normalized, rows);
  const Tensor count = ops::size(x, rows.axis, x.dtype());
  return {(dy - dbeta / count - normalized * (dgamma / count)) * (gamma * inverse_deviation), dgamma, dbeta};
}

void add_batch_norm_ops(Registry<OpPtr>& registry) { register_ops<BatchNorm, BatchNormGrad>(registry); }

}  // namespace prim

ops::Normalized ops::batch_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  const Tensors outputs = record(prim::BatchNorm{epsilon}, prim::promote_to_float({x, gamma, beta}));
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace lamina
