#include <lamina/graph/ops.h>

#include <array>

#include "backends/backends.h"
#include "backends/cpu/fused_ops.h"
#include "ops/arrange.h"
#include "ops/batch_norm.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

namespace lamina::cpu {
namespace {

using detail::GraphEditor;
using detail::Node;
using detail::RewriteRule;

template <class Definition>
const Definition* float_op(const Node& node) {
  const auto* op = node.op->as<Definition>();
  return op != nullptr && node.outputs[0].dtype() == DType::float32 ? op : nullptr;
}

/// With a second reader, a fused producer would be computed twice.
template <class Definition>
const Node* sole_producer(const GraphEditor& editor, const Tensor& value) {
  return editor.use_count(value) == 1 ? editor.producer<Definition>(value) : nullptr;
}

bool same(const Tensor& a, const Tensor& b) { return a.identity() == b.identity(); }

/// Whether `vector` has one value for each channel of `x`, and broadcasts over the rest.
bool is_per_channel(const Tensor& vector, const Tensor& x) {
  return vector.rank() >= 1 && vector.rank() <= x.rank() && vector.shape().back() == x.shape().back() &&
         vector.shape().elements() == x.shape().back();
}

Tensors with(Tensors inputs, const Tensor& last) {
  inputs.push_back(last);
  return inputs;
}

void replace_all(GraphEditor& editor, const Tensors& old_values, const Tensors& new_values) {
  for (size_t i = 0; i < old_values.size(); ++i) editor.replace(old_values[i], new_values[i]);
}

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
  const Node* pool_grad = sole_producer<prim::MaxPoolGrad>(editor, inputs[4]);
  if (pool_grad != nullptr && same(pool_grad->inputs[0], y)) {
    if (const prim::Window& window = pool_grad->op->as<prim::MaxPoolGrad>()->window; pool_tiles(window, y.shape())) {
      fused.pool = window;
      inputs[4] = pool_grad->inputs[1];
    }
  }
  replace_all(editor, node.outputs, record(fused, inputs));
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

// max_pool(normalize(x)) -> normalize
void fuse_normalize_pool(GraphEditor& editor, const Node& node) {
  const auto* pool = float_op<prim::MaxPool>(node);
  const Node* inner = pool != nullptr ? sole_producer<Normalize>(editor, node.inputs[0]) : nullptr;
  if (inner == nullptr || inner->inputs.size() > 4 || !pool_tiles(pool->window, node.inputs[0].shape())) return;
  if (const auto* op = inner->op->as<Normalize>(); !op->relu || op->pool) return;
  editor.replace(node.outputs[0], record(Normalize{.relu = true, .pool = pool->window}, inner->inputs));
}

/// A product that has one reader, perhaps behind a reshape, and the steps that it has taken on so far.
struct OpenProduct {
  const Node* node;
  EpilogueSteps steps;
  std::function<Tensor(const EpilogueSteps&, const Tensors&)> record_with;

  void replace(GraphEditor& editor, const Node& reader, const Tensors& inputs) const {
    editor.replace(reader.outputs[0], ops::reshape(record_with(steps, inputs), reader.outputs[0].shape()));
  }
};

template <class Product>
std::optional<OpenProduct> open_as(const Node& node) {
  Fused<Product> fused;
  if (const auto* plain = float_op<Product>(node)) {
    fused.product = *plain;
  } else if (const auto* earlier = float_op<Fused<Product>>(node)) {
    fused = *earlier;
  } else {
    return {};
  }
  return OpenProduct{&node, fused.steps, [product = fused.product](const EpilogueSteps& steps, const Tensors& inputs) {
                       return Tensor(record(Fused<Product>{product, steps}, inputs));
                     }};
}

std::optional<OpenProduct> open_product(const GraphEditor& editor, const Tensor& value) {
  const Node* node = editor.use_count(value) == 1 ? editor.producer(value) : nullptr;
  if (node == nullptr) return {};
  if (node->op->as<prim::Reshape>() != nullptr) return open_product(editor, node->inputs[0]);
  if (auto product = open_as<prim::MatMul>(*node)) return product;
  if (auto product = open_as<prim::Conv>(*node)) return product;
  return open_as<prim::ConvInputGrad>(*node);
}

// product + bias -> fused product
void fuse_bias(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Add>(node) == nullptr) return;
  for (const size_t side : {0, 1}) {
    const Tensor& bias = node.inputs[1 - side];
    std::optional<OpenProduct> product = open_product(editor, node.inputs[side]);
    if (!product || product->steps.bias || product->steps.relu || product->steps.gate) continue;
    if (!is_per_channel(bias, node.inputs[side]) || !is_per_channel(bias, product->node->outputs[0])) continue;
    product->steps.bias = true;
    return product->replace(editor, node, with(product->node->inputs, bias));
  }
}

// relu(product) -> fused product
void fuse_relu(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Relu>(node) == nullptr) return;
  std::optional<OpenProduct> product = open_product(editor, node.inputs[0]);
  if (!product || product->steps.gate) return;
  product->steps.relu = true;
  product->replace(editor, node, product->node->inputs);
}

// relu_grad(y, product) -> fused product
void fuse_relu_grad(GraphEditor& editor, const Node& node) {
  if (float_op<prim::ReluGrad>(node) == nullptr || node.inputs[0].shape() != node.inputs[1].shape()) return;
  std::optional<OpenProduct> product = open_product(editor, node.inputs[1]);
  if (!product || product->steps.gate) return;
  product->steps.gate = true;
  product->replace(editor, node,
                   with(product->node->inputs, ops::reshape(node.inputs[0], product->node->outputs[0].shape())));
}

// batch_statistics(conv(x) + bias) -> one op, which measures each band of the output while it is in the cache
void fuse_conv_statistics(GraphEditor& editor, const Node& node) {
  const auto* statistics = node.op->as<BatchStatistics>();
  const Node* producer = statistics != nullptr ? editor.producer(node.inputs[0]) : nullptr;
  // A computed gamma might depend on the convolution.
  if (producer == nullptr || editor.producer(node.inputs[1]) != nullptr) return;
  const auto* conv = producer->op->as<prim::Conv>();
  if (const auto* fused = producer->op->as<Fused<prim::Conv>>(); fused && !fused->steps.relu && !fused->steps.gate) {
    conv = &fused->product;
  }
  if (conv == nullptr) return;
  Tensors inputs = producer->inputs;
  inputs.insert(inputs.begin() + 2, node.inputs[1]);
  replace_all(editor, {producer->outputs[0], node.outputs[0], node.outputs[1], node.outputs[2]},
              record(ConvWithStatistics{*conv, *statistics}, inputs));
}

// The backward rule comes first: it frees the forward values of all readers but one.
constexpr std::array rules = {
    RewriteRule{"fuse_batch_norm_relu_grad", fuse_batch_norm_relu_grad},
    RewriteRule{"split_batch_norm", split_batch_norm},
    RewriteRule{"fuse_scale_and_offset", fuse_scale_and_offset},
    RewriteRule{"fuse_normalize_residual", fuse_normalize_residual},
    RewriteRule{"fuse_normalize_relu", fuse_normalize_relu},
    RewriteRule{"fuse_normalize_pool", fuse_normalize_pool},
    RewriteRule{"fuse_bias", fuse_bias},
    RewriteRule{"fuse_relu", fuse_relu},
    RewriteRule{"fuse_relu_grad", fuse_relu_grad},
    RewriteRule{"fuse_conv_statistics", fuse_conv_statistics},
};

}  // namespace

std::span<const RewriteRule> rewrite_rules() { return rules; }

}  // namespace lamina::cpu
