// ZeroPadding becomes the padding of the window that reads it, in the forward and the backward pass. PyTorch pads a
// strided window evenly, which `same` cannot say, so its models have such a layer in front of each.

#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

namespace lamina::cpu {
namespace {

/// Adds to the window's padding around `core`. False unless the axis is one of space.
bool add_margins(prim::Window& window, const Tensor& core, int axis, int64_t before, int64_t whole) {
  const int64_t length = core.shape()[axis];
  if (axis == 0 || axis == core.rank() - 1 || length == 0) return false;
  window.padding.resize(2 * window.sizes.size());
  window.padding[2 * axis - 2] += before;
  window.padding[2 * axis - 1] += whole - before - length;
  return true;
}

/// What lies between the zeros of `x`, which become the window's padding.
Tensor without_zeros(const GraphEditor& editor, const Tensor& x, prim::Window& window) {
  const Node* joined = editor.producer<prim::Concatenate>(x);
  if (joined == nullptr || window.same) return x;
  const auto holds_values = [&](const Tensor& part) { return !is_zeros(editor, part); };
  const Tensors& parts = joined->inputs;
  if (std::ranges::count_if(parts, holds_values) != 1) return x;
  const int axis = x.shape().axis(joined->op->as<prim::Concatenate>()->axis);
  auto core = parts.begin();
  int64_t before = 0;
  for (; !holds_values(*core); ++core) before += core->shape()[axis];
  return add_margins(window, *core, axis, before, x.shape()[axis]) ? without_zeros(editor, *core, window) : x;
}

/// The value that `part` is sliced from, if nothing reads the rest, which becomes the window's padding.
Tensor with_margins(const GraphEditor& editor, const Tensor& part, prim::Window& window) {
  const Node* slice = editor.producer<prim::Slice>(part);
  if (slice == nullptr || editor.use_count(slice->inputs[0]) != 1) return part;
  const prim::Range& range = slice->op->as<prim::Slice>()->range;
  const int axis = part.shape().axis(range.axis);
  const int64_t whole = slice->inputs[0].shape()[axis];
  if (range.step != 1 || !add_margins(window, part, axis, range.first(whole), whole)) return part;
  return with_margins(editor, slice->inputs[0], window);
}

template <class Product>
void pad_product(GraphEditor& editor, const Node& node) {
  const auto* op = float_op<Product>(node);
  if (op == nullptr) return;
  Product padded = *op;
  const Tensor x = without_zeros(editor, node.inputs[0], padded.window);
  if (!same(x, node.inputs[0])) editor.replace(node.outputs[0], record(padded, {x, node.inputs[1]}));
}

void pad_input_grad(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Slice>(node) == nullptr) return;
  const Node* gradient = sole_producer<prim::ConvInputGrad>(editor, node.inputs[0]);
  if (gradient == nullptr) return;
  const Tensor& part = node.outputs[0];
  prim::Window window = gradient->op->as<prim::ConvInputGrad>()->window;
  if (window.same || !same(with_margins(editor, part, window), node.inputs[0])) return;
  editor.replace(part, record(prim::ConvInputGrad{window, part.shape()}, gradient->inputs));
}

/// The input of a max pool without its zeros, if they raise no maximum. A pool leaves its own padding out.
std::optional<Tensor> pooled_without_zeros(const GraphEditor& editor, const Tensor& x, prim::Window& window) {
  const Tensor core = without_zeros(editor, x, window);
  const bool is_alike = editor.producer<prim::Relu>(core) != nullptr && prim::has_input_in_each_window(window);
  return is_alike && !same(core, x) ? std::optional(core) : std::nullopt;
}

void pad_pool(GraphEditor& editor, const Node& node) {
  const auto* op = float_op<prim::MaxPool>(node);
  if (op == nullptr) return;
  prim::Window window = op->window;
  if (const std::optional<Tensor> x = pooled_without_zeros(editor, node.inputs[0], window))
    editor.replace(node.outputs[0], record(prim::MaxPool{window}, {*x}));
}

// Where a zero of the padding has won, a zero of the ReLU now wins, and the ReLU's gradient drops what it gets.
void pad_pool_grad(GraphEditor& editor, const Node& node) {
  if (float_op<prim::ReluGrad>(node) == nullptr || node.inputs[0].rank() < 3) return;
  const Tensor &y = node.inputs[0], &dy = node.inputs[1];
  prim::Window cut = {.sizes = Ints(y.rank() - 2)};
  const Node* gradient =
      dy.shape() == y.shape() ? sole_producer<prim::MaxPoolGrad>(editor, with_margins(editor, dy, cut)) : nullptr;
  if (gradient == nullptr || editor.use_count(dy) != 1) return;
  prim::Window window = gradient->op->as<prim::MaxPoolGrad>()->window;
  const std::optional<Tensor> x = pooled_without_zeros(editor, gradient->inputs[0], window);
  if (x && same(*x, y) && window.padding == cut.padding)
    editor.replace(dy, record(prim::MaxPoolGrad{window}, {y, gradient->inputs[1]}));
}

}  // namespace

bool is_zeros(const GraphEditor& editor, const Tensor& value) {
  if (const Node* broadcast = editor.producer<prim::BroadcastTo>(value)) return is_zeros(editor, broadcast->inputs[0]);
  if (!value.concrete()) return false;
  const std::span<const float> values = value.values<float>();
  return std::all_of(values.begin(), values.end(), [](float one) { return one == 0; });
}

// conv(concatenate(zeros, x, zeros)) -> conv with padding. Likewise a max pool after a ReLU, and their gradients.
void fuse_padding(GraphEditor& editor, const Node& node) {
  pad_product<prim::Conv>(editor, node);
  pad_product<prim::ConvKernelGrad>(editor, node);
  pad_input_grad(editor, node);
  pad_pool(editor, node);
  pad_pool_grad(editor, node);
}

}  // namespace lamina::cpu
