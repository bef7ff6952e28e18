// Ops that move values without changing them.

#include <algorithm>

#include "base/lists.h"
#include "onnx/rules.h"
#include "ops/arrange.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

void write_reshape(OnnxTranslator& out, const Tensor& x, const Tensor& y) {
  if (x.shape() == y.shape()) return out.set_same(y, x);
  if (const std::optional<ShapedValue> source = out.held(x).unreshaped) return set_reshaped(out, y, *source);
  set_reshaped(out, y, {out.name_of(x), x.shape()});
}

void write_transpose(OnnxTranslator& out, const Node& node, const prim::Transpose& op) {
  if (std::ranges::is_sorted(op.axes)) return out.set_same(node.outputs[0], node.inputs[0]);
  HeldAs value = out.held(node.inputs[0]);
  for (int64_t& axis : value.order) axis = place_of(axis, op.axes);
  out.set(node.outputs[0], value.name, value.order);
}

void write_broadcast(OnnxTranslator& out, const Tensor& x, const Tensor& y) {
  if (x.shape() == y.shape()) return out.set_same(y, x);
  const Ints order = out.common_order({x}, y.shape());
  Shape shape;
  for (const int64_t axis : order) shape.push_back(y.shape()[axis]);
  out.set(y, out.add("Expand", {out.name_of(x, order), out.lengths(shape)}), order);
}

void write_concatenate(OnnxTranslator& out, const Node& node, const prim::Concatenate& op) {
  const Tensor& y = node.outputs[0];
  const Ints order = out.common_order(node.inputs, y.shape());
  OnnxNames parts;
  for (const Tensor& part : node.inputs) parts.push_back(out.name_of(part, order));
  out.set(y, out.add("Concat", parts, {{"axis", place_of(y.shape().axis(op.axis), order)}}), order);
}

void write_split(OnnxTranslator& out, const Node& node, const prim::Split& op) {
  const HeldAs x = out.held(node.inputs[0]);
  const OnnxNames parts = out.add_several(node.outputs.size(), "Split", {x.name, out.lengths(op.lengths)},
                                          {{"axis", place_of(node.inputs[0].shape().axis(op.axis), x.order)}});
  for (size_t i = 0; i < parts.size(); ++i) out.set(node.outputs[i], parts[i], x.order);
}

void write_slice(OnnxTranslator& out, const Node& node, const prim::Range& range) {
  const HeldAs x = out.held(node.inputs[0]);
  OnnxNames inputs = {x.name};
  const int64_t axis = place_of(node.inputs[0].shape().axis(range.axis), x.order);
  for (const int64_t number : {range.start, range.stop, axis, range.step}) inputs.push_back(out.integers({number}));
  out.set(node.outputs[0], out.add("Slice", inputs), x.order);
}

/// lamina refuses a negative index, which ONNX would count from the end. So it becomes one that is out of range.
std::string row_indices(OnnxTranslator& out, const Tensor& indices) {
  std::string name = out.name_of(indices);
  if (indices.concrete() && std::ranges::all_of(indices.values<int32_t>(), [](int32_t index) { return index >= 0; }))
    return name;
  const std::string is_negative = out.add("Less", {name, out.scalar(0, DType::int32)});
  return out.add("Where", {is_negative, out.scalar(INT32_MAX, DType::int32), name});
}

void write_gather(OnnxTranslator& out, const Node& node) {
  const HeldAs x = out.held(node.inputs[0]);
  const Tensor& indices = node.inputs[1];
  Ints order;
  for (const int64_t axis : x.order) {
    if (axis == 0) order = joined(order, own_order(indices.rank()));
    if (axis > 0) order.push_back(axis - 1 + indices.rank());
  }
  out.set(node.outputs[0], out.add("Gather", {x.name, row_indices(out, indices)}, {{"axis", place_of(0, x.order)}}),
          order);
}

void write_scatter_add(OnnxTranslator& out, const Node& node) {
  const Tensor& y = node.outputs[0];
  Shape rows = y.shape(), column(y.rank(), 1);
  rows[0] = column[0] = unknown;
  const std::string values = out.add("Reshape", {out.name_of(node.inputs[0]), out.lengths(rows)});
  const std::string indices = out.add("Reshape", {row_indices(out, node.inputs[1]), out.lengths(column)});
  const std::string zeros = out.add("Expand", {out.scalar(0, y.dtype()), out.lengths(y.shape())});
  out.set(y, out.add("ScatterElements", {zeros, out.add("Expand", {indices, out.add("Shape", {values})}), values},
                     {{"reduction", "add"}}));
}

void write_arange(OnnxTranslator& out, const Tensor& y) {
  const std::string end = out.cast(out.length(y.shape()[0]), DType::int32);
  out.set(y, out.add("Range", {out.scalar(0, DType::int32), end, out.scalar(1, DType::int32)}));
}

void write_size(OnnxTranslator& out, const Node& node, const prim::Size& op) {
  const Shape& shape = node.inputs[0].shape();
  Shape lengths;
  for (const int64_t axis : op.axes) lengths.push_back(shape[shape.axis(axis)]);
  if (lengths.known()) return out.set_same(node.outputs[0], op.decompose(node.inputs)[0]);
  out.set(node.outputs[0], out.add("ReduceProd", {out.lengths(lengths)}, {{"keepdims", 0}}));
}

}  // namespace

void set_reshaped(OnnxTranslator& out, const Tensor& y, const ShapedValue& source) {
  if (source.shape == y.shape()) return out.set(y, source.name);
  // To ONNX, 0 means the input's length and -1 the rest. With them, most shapes are constants.
  Shape shape = y.shape();
  const bool is_empty = std::ranges::count(shape, Dim(0)) > 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Dim& length = shape[axis];
    if (!is_empty && !length.known() && axis < source.shape.rank() && source.shape[axis] == length) length = 0;
    if (!out.can_tell(length)) length = unknown;
  }
  const auto is_open = [](Dim length) { return !length.known(); };
  if (!is_empty && std::ranges::count_if(shape, is_open) == 1) *std::ranges::find_if(shape, is_open) = unknown;
  const std::string name = out.add("Reshape", {source.name, out.lengths(shape)}, {{"allowzero", is_empty}});
  out.set(y, HeldAs{name, own_order(y.rank()), source});
}

bool write_arranging(OnnxTranslator& out, const Node& node) {
  const Op& op = *node.op;
  if (prim::is_alias(op)) {
    write_reshape(out, node.inputs[0], node.outputs[0]);
  } else if (const auto* transpose = op.as<prim::Transpose>()) {
    write_transpose(out, node, *transpose);
  } else if (op.as<prim::BroadcastTo>() != nullptr) {
    write_broadcast(out, node.inputs[0], node.outputs[0]);
  } else if (const auto* concatenate = op.as<prim::Concatenate>()) {
    write_concatenate(out, node, *concatenate);
  } else if (const auto* split = op.as<prim::Split>()) {
    write_split(out, node, *split);
  } else if (const auto* slice = op.as<prim::Slice>()) {
    write_slice(out, node, slice->range);
  } else if (op.as<prim::Gather>() != nullptr) {
    write_gather(out, node);
  } else if (op.as<prim::ScatterAdd>() != nullptr) {
    write_scatter_add(out, node);
  } else if (op.as<prim::Arange>() != nullptr) {
    write_arange(out, node.outputs[0]);
  } else if (const auto* size = op.as<prim::Size>()) {
    write_size(out, node, *size);
  } else {
    return false;
  }
  return true;
}

}  // namespace lamina::detail
