#include <lamina/graph/ops.h>

#include <tuple>

#include "backends/cpu/rules/rules.h"
#include "ops/batch_norm.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

namespace lamina::cpu {

namespace {

/// If `dy` is where(y <= ceiling, inner, 0), the gradient of a minimum, makes it `inner` and gives the ceiling; else 0.
double peel_ceiling(const GraphEditor& editor, const Tensor& y, Tensor& dy) {
  const Node* where = sole_producer<prim::Where>(editor, dy);
  const Node* test = where != nullptr ? editor.producer<prim::LessEqual>(where->inputs[0]) : nullptr;
  if (test == nullptr || !same(test->inputs[0], y) || where->inputs[1].shape() != y.shape()) return 0;
  const Tensor& otherwise = where->inputs[2];
  if (!otherwise.concrete() || otherwise.rank() != 0 || otherwise.item<double>() != 0) return 0;
  const double ceiling = ceiling_in(test->inputs[1]);
  if (ceiling != 0) dy = where->inputs[1];
  return ceiling;
}

}  // namespace

// batch_norm_grad(relu_grad(y, [max_pool_grad(y, dy)])), with y = relu(batch_norm(x)) -> one op that does not read y
void fuse_batch_norm_relu_grad(GraphEditor& editor, const Node& node) {
  const auto* op = float_op<prim::BatchNormGrad>(node);
  const Node* relu_grad = op != nullptr ? sole_producer<prim::ReluGrad>(editor, node.inputs[4]) : nullptr;
  if (relu_grad == nullptr) return;
  const Tensor& y = relu_grad->inputs[0];
  const Node* relu = editor.producer<prim::Relu>(y);
  const Node* forward = relu != nullptr ? editor.producer<prim::BatchNorm>(relu->inputs[0]) : nullptr;
  if (forward == nullptr || !same(forward->outputs[0], relu->inputs[0]) ||
      forward->op->as<prim::BatchNorm>()->epsilon != op->epsilon || !same(forward->inputs[0], node.inputs[0]) ||
      !same(forward->inputs[1], node.inputs[1]) || !same(forward->outputs[1], node.inputs[2]) ||
      !same(forward->outputs[2], node.inputs[3]) || relu_grad->inputs[1].shape() != y.shape()) {
    return;
  }

  BatchNormReluGrad fused{.epsilon = op->epsilon};
  Tensors inputs = with(node.inputs, forward->inputs[2]);
  inputs[4] = relu_grad->inputs[1];
  fused.ceiling = peel_ceiling(editor, y, inputs[4]);
  const Node* pool_grad = sole_producer<prim::MaxPoolGrad>(editor, inputs[4]);
  if (fused.ceiling == 0 && pool_grad != nullptr && same(pool_grad->inputs[0], y)) {
    if (const prim::Window& window = pool_grad->op->as<prim::MaxPoolGrad>()->window; pool_tiles(window, y.shape())) {
      fused.pool = window;
      inputs[4] = pool_grad->inputs[1];
    }
  }
  replace_all(editor, node.outputs, record(fused, inputs));
}

// relu_grad(y, max_pool_grad(y, dy)) -> max_pool_grad(y, relu_grad(max_pool(y), dy)). Only winners get a gradient, so
// the gate can be the pool's smaller output, and can join the product that makes dy.
void gate_before_pool_grad(GraphEditor& editor, const Node& node) {
  if (float_op<prim::ReluGrad>(node) == nullptr) return;
  const Tensor& y = node.inputs[0];
  const Node* gradient = sole_producer<prim::MaxPoolGrad>(editor, node.inputs[1]);
  if (gradient == nullptr || !same(gradient->inputs[0], y)) return;
  const prim::Window& window = gradient->op->as<prim::MaxPoolGrad>()->window;
  const auto fields = [](const prim::Window& of) {
    return std::tie(of.sizes, of.strides, of.dilations, of.same, of.padding);
  };
  for (const Node* reader : editor.readers(y)) {
    const auto* pool = reader->op->as<prim::MaxPool>();
    if (pool == nullptr || fields(pool->window) != fields(window)) continue;
    const Tensor gated = record(prim::ReluGrad{}, {reader->outputs[0], gradient->inputs[1]});
    return editor.replace(node.outputs[0], record(prim::MaxPoolGrad{window}, {y, gated}));
  }
}

// batch_norm -> batch_statistics, which can join the op before it, and normalize, which can join those after it
void split_batch_norm(GraphEditor& editor, const Node& node) {
  const auto* op = float_op<prim::BatchNorm>(node);
  if (op == nullptr) return;
  const Tensors statistics = record(BatchStatistics{.epsilon = op->epsilon}, {node.inputs[0], node.inputs[1]});
  const Tensor y = record(Normalize{}, {node.inputs[0], statistics[0], statistics[2], node.inputs[2]});
  replace_all(editor, node.outputs, {y, statistics[0], statistics[1]});
}

// x * scale + offset, by channel -> normalize: batch norm at inference
void fuse_scale_and_offset(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Add>(node) == nullptr) return;
  for (const size_t side : {0, 1}) {
    const Node* product = sole_producer<prim::Multiply>(editor, node.inputs[side]);
    if (product == nullptr) continue;
    for (const size_t factor : {0, 1}) {
      const Tensor& x = product->inputs[factor];
      const Tensor& scale = product->inputs[1 - factor];
      const Tensor& offset = node.inputs[1 - side];
      // With one channel, plain elementwise ops fill their vectors and this one would not.
      if (x.rank() < 2 || x.shape().back() == 1 || !is_per_channel(scale, x) || !is_per_channel(offset, x)) continue;
      return editor.replace(node.outputs[0], record(Normalize{}, {x, ops::zeros(scale.shape()), scale, offset}));
    }
  }
}

// normalize(x) + residual -> normalize
void fuse_normalize_residual(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Add>(node) == nullptr || node.inputs[0].shape() != node.inputs[1].shape()) return;
  for (const size_t side : {0, 1}) {
    const Node* inner = sole_producer<Normalize>(editor, node.inputs[side]);
    if (inner == nullptr || inner->inputs.size() > 4 || inner->op->as<Normalize>()->relu) continue;
    return editor.replace(node.outputs[0], record(Normalize{}, with(inner->inputs, node.inputs[1 - side])));
  }
}

// relu(normalize(x)) -> normalize
void fuse_normalize_relu(GraphEditor& editor, const Node& node) {
  const Node* inner =
      float_op<prim::Relu>(node) != nullptr ? sole_producer<Normalize>(editor, node.inputs[0]) : nullptr;
  if (inner == nullptr || inner->op->as<Normalize>()->relu) return;
  editor.replace(node.outputs[0], record(Normalize{.relu = true}, inner->inputs));
}

// minimum(normalize(x), constant) -> normalize: ReLU6
void fuse_normalize_ceiling(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Minimum>(node) == nullptr || ceiling_in(node.inputs[1]) == 0) return;
  const Node* inner = sole_producer<Normalize>(editor, node.inputs[0]);
  if (inner == nullptr) return;
  if (const auto* op = inner->op->as<Normalize>(); !op->relu || op->ceiling != 0) return;
  editor.replace(node.outputs[0],
                 record(Normalize{.relu = true, .ceiling = ceiling_in(node.inputs[1])}, inner->inputs));
}

// max_pool(normalize(x)) -> normalize
void fuse_normalize_pool(GraphEditor& editor, const Node& node) {
  const auto* pool = float_op<prim::MaxPool>(node);
  const Node* inner = pool != nullptr ? sole_producer<Normalize>(editor, node.inputs[0]) : nullptr;
  if (inner == nullptr || inner->inputs.size() > 4 || !pool_tiles(pool->window, node.inputs[0].shape())) return;
  if (const auto* op = inner->op->as<Normalize>(); !op->relu || op->pool || op->ceiling != 0) return;
  editor.replace(node.outputs[0], record(Normalize{.relu = true, .pool = pool->window}, inner->inputs));
}

// batch_statistics(conv(x) + bias) -> one op, which measures each band of the output while it is in the cache
void fuse_conv_statistics(GraphEditor& editor, const Node& node) {
  const auto* statistics = node.op->as<BatchStatistics>();
  const Node* producer = statistics != nullptr ? editor.producer(node.inputs[0]) : nullptr;
  // A computed gamma might depend on the convolution.
  if (producer == nullptr || editor.producer(node.inputs[1]) != nullptr) return;
  const auto* conv = producer->op->as<prim::Conv>();
  if (const auto* fused = producer->op->as<Fused<prim::Conv>>();
      fused && !fused->steps.addend && !fused->steps.has_ending()) {
    conv = &fused->product;
  }
  if (conv == nullptr) return;
  Tensors inputs = producer->inputs;
  inputs.insert(inputs.begin() + 2, node.inputs[1]);
  replace_all(editor, {producer->outputs[0], node.outputs[0], node.outputs[1], node.outputs[2]},
              record(ConvWithStatistics{*conv, *statistics}, inputs));
}

}  // namespace lamina::cpu
