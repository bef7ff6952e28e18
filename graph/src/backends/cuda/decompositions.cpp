#include "backends/cuda/decompositions.h"

#include <lamina/graph/ops.h>

#include "backends/cuda/fusible_ops.h"
#include "backends/cuda/ops.h"
#include "ops/batch_norm.h"
#include "ops/pool.h"

namespace lamina::cuda {
namespace {

Tensors normalized_in_one_pass(const prim::BatchNorm& op, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  const Tensor mean = record(ChannelMoment{false}, {x}), variance = record(ChannelMoment{true}, {x});
  return {(x - mean) * (inputs[1] * ops::rsqrt(variance + op.epsilon)) + inputs[2], mean, variance};
}

/// The winners are one subexpression of a pooling and its gradient, which so need not read `x` again.
Tensors at_winners(const char* job, const prim::Window& window, const Tensor& x, const Tensor& values) {
  const Tensor winners = record(OverWindow{"winner", window, x.shape()}, {x});
  return record(OverWindow{job, window, x.shape()}, {values, winners});
}

}  // namespace

std::optional<Tensors> decomposed(const Op& op, const Tensors& inputs) {
  if (const auto* norm = op.as<prim::BatchNorm>()) {
    if (inputs[0].dtype() != DType::float32 || inputs[0].shape().elements() == 0) return {};
    return normalized_in_one_pass(*norm, inputs);
  }
  if (const auto* pool = op.as<prim::MaxPool>()) return at_winners("select", pool->window, inputs[0], inputs[0]);
  if (const auto* pool = op.as<prim::MaxPoolSelect>()) return at_winners("select", pool->window, inputs[0], inputs[1]);
  if (const auto* pool = op.as<prim::MaxPoolGrad>()) return at_winners("route", pool->window, inputs[0], inputs[1]);
  return {};
}

void fuse_depthwise(detail::GraphEditor& editor, const detail::Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0].shape().elements() == 0) return;
  const auto convolution = Convolution::of(*node.op, specs_of(node.inputs), node.outputs[0].spec());
  if (!convolution || convolution->direction == Convolution::Direction::kernel_grad ||
      convolution->group_channels() != 1 || convolution->x.back() != convolution->y.back())
    return;
  const char* job = convolution->direction == Convolution::Direction::forward ? "depthwise" : "depthwise_grad";
  editor.replace(node.outputs[0], record(OverWindow{job, convolution->window, convolution->x}, node.inputs));
}

}  // namespace lamina::cuda
