#include "ops/layer_norm.h"

#include <lamina/graph/network_ops.h>

#include "ops/checks.h"
#include "ops/promote.h"
#include "ops/reduce.h"

namespace lamina {
namespace prim {
namespace {

void require_for_each_column(const Spec& x, const Spec& vector) {
  require(x.rank() > 0 && compatible(vector.shape, {x.shape.back()}),
          "layer_norm needs a value for each place along the last axis of {}, got {}.", x.shape, vector.shape);
}

Tensor row_means(const Tensor& x) { return ops::mean(x, {.axis = -1, .keepdims = true}); }

struct NormalizedRows {
  Tensor values, inverse_deviation;
};

NormalizedRows normalized(const Tensor& x, double epsilon, bool centers) {
  Tensor centered = centers ? x - row_means(x) : x, variance = row_means(ops::square(centered));
  if (centers) {
    // What rounding took from the mean. It counts where the mean dwarfs the deviation.
    const Tensor rest = row_means(centered), spread = variance - ops::square(rest);
    centered = centered - rest;
    variance = ops::where(spread < 0, 0, spread);
  }
  const Tensor inverse_deviation = ops::rsqrt(variance + epsilon);
  return {centered * inverse_deviation, inverse_deviation};
}

}  // namespace

Spec LayerNorm::infer(const Specs& inputs) {
  common_float(inputs, 3, name);
  require_for_each_column(inputs[0], inputs[1]);
  require_for_each_column(inputs[0], inputs[2]);
  return inputs[0];
}

Tensors LayerNorm::vjp(const Backward& backward) const {
  return record(LayerNormGrad{epsilon, centers}, {backward.x(), backward.x(1), backward.dy()});
}

Tensors LayerNorm::decompose(const Tensors& inputs) const {
  return {normalized(inputs[0], epsilon, centers).values * inputs[1] + inputs[2]};
}

Specs LayerNormGrad::infer(const Specs& inputs) {
  common_float(inputs, 3, name);
  require_for_each_column(inputs[0], inputs[1]);
  require(compatible(inputs[0].shape, inputs[2].shape), "layer_norm's gradient needs shape {}, got {}.",
          inputs[0].shape, inputs[2].shape);
  return {inputs[0], inputs[1], inputs[1]};
}

Tensors LayerNormGrad::decompose(const Tensors& inputs) const {
  const Tensor &gamma = inputs[1], &dy = inputs[2];
  const NormalizedRows rows = normalized(inputs[0], epsilon, centers);
  const Tensor scaled = dy * gamma;
  const Tensor dx = (centers ? scaled - row_means(scaled) : scaled) - rows.values * row_means(scaled * rows.values);
  return {dx * rows.inverse_deviation, sum_to(dy * rows.values, gamma.shape()), sum_to(dy, gamma.shape())};
}

void add_layer_norm_ops(Registry<OpPtr>& registry) { register_ops<LayerNorm, LayerNormGrad>(registry); }

}  // namespace prim

Tensor ops::layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  return record(prim::LayerNorm{epsilon}, prim::promote_to_float({x, gamma, beta}));
}

Tensor ops::rms_norm(const Tensor& x, const Tensor& gamma, double epsilon) {
  return record(prim::LayerNorm{epsilon, false}, prim::promote_to_float({x, gamma, zeros_like(gamma)}));
}

}  // namespace lamina
