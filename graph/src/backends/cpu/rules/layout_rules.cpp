// With `channels_first`, each layer moves its channels last and back again. These rules push the second transpose
// through the ops between two layers, until it meets the next layer's first.

#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "backends/cpu/simd/elementwise.h"
#include "ops/arrange.h"
#include "ops/reduce.h"

namespace lamina::cpu {
namespace {

/// No common activation or block has more ops in a row between two layers.
constexpr int max_ops_between = 8;

Ints inverse_order(const Ints& axes) {
  Ints inverse(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) inverse[axes[i]] = static_cast<int64_t>(i);
  return inverse;
}

/// The input of the value's producer, if that is a transpose by `axes`.
std::optional<Tensor> untransposed(const GraphEditor& editor, const Tensor& value, const Ints& axes) {
  const Node* node = editor.producer<prim::Transpose>(value);
  if (node == nullptr || node->op->as<prim::Transpose>()->axes != axes) return {};
  return node->inputs[0];
}

bool is_elementwise_op(const Op& op) { return vector_function(op.name()).run != nullptr; }
bool commutes_with_transpose(const Op& op) {
  return is_elementwise_op(op) || op.as<prim::Concatenate>() != nullptr || op.as<prim::Slice>() != nullptr;
}

/// Whether pushing a transpose on from `value` reaches one by `inverse`, or a sum.
bool reaches_end(const GraphEditor& editor, const Tensor& value, const Ints& inverse, int ops_left) {
  return std::ranges::any_of(editor.readers(value), [&](const Node* reader) {
    if (const auto* transpose = reader->op->as<prim::Transpose>()) return transpose->axes == inverse;
    if (reader->op->as<prim::Sum>() != nullptr) return true;
    return ops_left > 0 && commutes_with_transpose(*reader->op) &&
           reaches_end(editor, reader->outputs[0], inverse, ops_left - 1);
  });
}

/// An input of `node` as it was before a transpose by `axes`; nothing if that would take a pass over a large array.
std::optional<Tensor> input_before(const GraphEditor& editor, const Node& node, const Tensor& input, const Ints& axes) {
  if (std::optional<Tensor> source = untransposed(editor, input, axes)) return source;
  if (input.rank() == 0) return input;
  const bool broadcasts = is_elementwise_op(*node.op);
  const Node* broadcast = broadcasts ? editor.producer<prim::BroadcastTo>(input) : nullptr;
  const Tensor& small = broadcast != nullptr ? broadcast->inputs[0] : input;
  Shape padded = small.shape(), shape(axes.size(), 1);
  padded.insert(padded.begin(), axes.size() - padded.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = padded[i];
  if (!broadcasts) {
    if (input.dtype() == DType::float32 && is_zeros(editor, input)) return ops::zeros(shape);
    return {};
  }
  // A reshape does, if the axes that are longer than 1 stay in their order.
  Ints long_axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (padded[i] != 1) long_axes.push_back(axes[i]);
  }
  if (!std::ranges::is_sorted(long_axes)) return {};
  return ops::reshape(small, shape);
}

void push_through_op(GraphEditor& editor, const Node& node, const Ints& axes) {
  const Tensor& output = node.outputs[0];
  if (output.rank() != std::ssize(axes) || !reaches_end(editor, output, inverse_order(axes), max_ops_between)) return;
  Tensors inputs;
  for (const Tensor& input : node.inputs) {
    const std::optional<Tensor> before = input_before(editor, node, input, axes);
    if (!before) return;
    inputs.push_back(*before);
  }
  const auto moved = [&](int axis) { return static_cast<int>(axes[output.shape().axis(axis)]); };
  Tensor result;
  if (const auto* joining = node.op->as<prim::Concatenate>()) {
    result = record(prim::Concatenate{moved(joining->axis)}, inputs);
  } else if (const auto* slicing = node.op->as<prim::Slice>()) {
    prim::Slice slice = *slicing;
    slice.range.axis = moved(slice.range.axis);
    result = record(slice, inputs);
  } else {
    result = record_op(node.op, inputs)[0];
  }
  editor.replace(output, record(prim::Transpose{axes}, {result}));
}

void push_into_sum(GraphEditor& editor, const Node& node, const Tensor& source, const Ints& axes) {
  const Ints& summed = node.op->as<prim::Sum>()->axes;
  Ints moved, kept;
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis)
    (std::ranges::find(summed, axis) != summed.end() ? moved : kept).push_back(axes[axis]);
  if (moved.size() != summed.size() || !std::ranges::is_sorted(kept)) return;
  std::ranges::sort(moved);
  editor.replace(node.outputs[0], ops::reshape(record(prim::Sum{moved}, {source}), node.outputs[0].shape()));
}

}  // namespace

// transpose(op(transpose(x))) -> op(x), where the two undo each other
void cancel_transposes(GraphEditor& editor, const Node& node) {
  for (const Tensor& input : node.inputs) {
    const Node* producer = input.rank() >= 3 ? editor.producer<prim::Transpose>(input) : nullptr;
    if (producer == nullptr) continue;
    const Ints& axes = producer->op->as<prim::Transpose>()->axes;
    if (const auto* outer = node.op->as<prim::Transpose>()) {
      if (outer->axes == inverse_order(axes)) editor.replace(node.outputs[0], producer->inputs[0]);
      return;
    }
    if (node.op->as<prim::Sum>() != nullptr) return push_into_sum(editor, node, producer->inputs[0], axes);
    const bool keeps_shape = !is_elementwise_op(*node.op) || input.shape() == node.outputs[0].shape();
    if (commutes_with_transpose(*node.op) && keeps_shape) return push_through_op(editor, node, axes);
  }
}

}  // namespace lamina::cpu
