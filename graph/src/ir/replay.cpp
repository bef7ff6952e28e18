#include "ir/replay.h"

#include "ir/trace.h"

namespace lamina::detail {

void DimBindings::bind(const Shape& old_shape, const Shape& new_shape) {
  for (size_t axis = 0; axis < std::min(old_shape.size(), new_shape.size()); ++axis) {
    if (!old_shape[axis].known() && old_shape[axis] != unknown)
      dims_.try_emplace(old_shape[axis].code(), new_shape[axis]);
  }
}

Dim DimBindings::resolve(Dim dim) const {
  const auto found = dims_.find(dim.code());
  return found == dims_.end() ? dim : found->second;
}

OpPtr DimBindings::resolve(const OpPtr& op) const {
  if (dims_.empty()) return op;
  OpPtr resolved = op->resolve([this](Dim dim) { return resolve(dim); });
  return resolved != nullptr ? resolved : op;
}

OriginPtr OriginMover::operator()(const OriginPtr& origin) {
  if (from_ == to_) return origin;
  if (origin == from_ || origin == nullptr) return to_;
  if (const auto found = moved_.find(origin); found != moved_.end()) return found->second;
  OriginPtr moved =
      std::make_shared<Origin>(Origin{origin->kind, origin->name, (*this)(origin->outer), origin->training});
  return moved_[origin] = std::move(moved);
}

Replay::Replay() : origins_(nullptr, current_origin()) {}

void Replay::bind(const Tensors& old_values, const Tensors& new_values) {
  for (size_t i = 0; i < old_values.size(); ++i) {
    values_[old_values[i].identity()] = new_values.at(i);
    dims.bind(old_values[i].shape(), new_values[i].shape());
  }
}

Tensor Replay::value(const Tensor& old_value) const {
  const auto found = values_.find(old_value.identity());
  return found == values_.end() ? old_value : found->second;
}

Tensors Replay::values(const Tensors& old_values) const {
  Tensors result;
  result.reserve(old_values.size());
  for (const Tensor& old_value : old_values) result.push_back(value(old_value));
  return result;
}

void Replay::run(const Node& node) {
  const OriginScope origin(origins_(node.origin));
  try {
    bind(node.outputs, record_op(dims.resolve(node.op), values(node.inputs)));
  } catch (Error& error) {
    // A call that is inlined has named the op inside it.
    if (node.op->name() != "call") add_node_context(error, *node.op, current_origin());
    throw;
  }
}

Tensors replay(const Graph& graph, const Tensors& inputs) {
  Replay replay;
  replay.bind(graph.inputs, inputs);
  for (const Node& node : graph.nodes) replay.run(node);
  return replay.values(graph.outputs);
}

}  // namespace lamina::detail
