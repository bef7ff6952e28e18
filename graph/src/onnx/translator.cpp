#include "onnx/translator.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "functions/serving/fold_weights.h"
#include "ir/trace.h"
#include "onnx/rules.h"

namespace lamina::detail {
namespace {

// Resizing comes before arranging, since it takes some reshapes.
constexpr std::array rule_families = {write_elementwise, write_resize, write_arranging,  write_along_axes,
                                      write_product,     write_window, write_recurrence, write_control_flow};

std::string scope_of(const OriginPtr& origin) {
  return origin == nullptr ? "" : scope_of(origin->outer) + origin->name + "/";
}

}  // namespace

Ints own_order(int rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

int64_t place_of(int64_t axis, const Ints& order) { return std::ranges::find(order, axis) - order.begin(); }

void OnnxTranslator::translate(const Graph& source) {
  const auto note_reads = [&](const Tensors& values) {
    for (const Tensor& value : values) {
      if (read_.insert(value.identity()).second) seen_.push_back(value);
    }
  };
  note_reads(source.outputs);
  for (const Node& node : source.nodes) note_reads(node.inputs);
  for (const Node& node : source.nodes) translate(node);
}

void OnnxTranslator::translate(Node node) {
  for (Tensor& input : node.inputs) input = original(input);
  if (node.origin != nullptr) scope = scope_of(node.origin);
  bool is_written = false;
  try {
    is_written = std::ranges::any_of(rule_families, [&](const auto write) { return write(*this, node); });
  } catch (Error& error) {
    add_node_context(error, *node.op, node.origin);
    throw;
  }
  if (!is_written) return decompose(node);
  for (const Tensor& output : node.outputs) makers_.emplace(output.identity(), node);
}

void OnnxTranslator::decompose(const Node& node) {
  Tensors needed;
  Graph parts;
  try {
    Trace trace(Trace::Kind::compiler);
    const OriginScope origin(node.origin);
    std::optional<Tensors> outputs = decomposed_for_onnx(node);
    if (!outputs) outputs = node.op->decompose(node.inputs);
    if (!outputs) refuse("ONNX has nothing that computes this op.");
    Tensors results;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!is_needed(node.outputs[i])) continue;
      needed.push_back(node.outputs[i]);
      results.push_back(outputs->at(i));
    }
    parts = trace.finish(std::move(results));
  } catch (Error& error) {
    add_node_context(error, *node.op, node.origin);
    throw;
  }
  parts = fold_weights(parts, {});
  translate(parts);
  for (size_t i = 0; i < needed.size(); ++i) set_same(needed[i], parts.outputs[i]);
}

Tensor OnnxTranslator::original(const Tensor& x) const {
  const auto found = originals_.find(x.identity());
  return found != originals_.end() ? found->second : x;
}

void OnnxTranslator::set(const Tensor& y, std::string name, Ints order) {
  if (order.empty()) order = own_order(y.rank());
  set(y, HeldAs{std::move(name), std::move(order)});
}

void OnnxTranslator::set(const Tensor& y, HeldAs value) {
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (const Dim length = y.shape()[axis]; !length.known())
      lengths_.try_emplace(length.code(), value.name, place_of(axis, value.order));
  }
  seen_.push_back(y);
  values_[y.identity()] = std::move(value);
}

void OnnxTranslator::set_same(const Tensor& y, const Tensor& x) {
  const Tensor source = original(x);
  set(y, held(source));
  // Rules then see through `y`, unless its shape says more than that of `x`.
  if (source.concrete() || source.shape() == y.shape()) originals_[y.identity()] = source;
}

HeldAs OnnxTranslator::held(const Tensor& x) {
  if (x.concrete()) return {constant(x), own_order(x.rank())};
  return values_.at(x.identity());
}

Ints OnnxTranslator::order_of(const Tensor& x) const {
  return x.concrete() ? own_order(x.rank()) : values_.at(x.identity()).order;
}

Ints OnnxTranslator::common_order(const Tensors& operands, const Shape& result) const {
  const auto is_whole = [&](const Tensor& x) { return x.shape() == result; };
  const bool has_whole = std::ranges::any_of(operands, is_whole);
  for (const Tensor& x : operands) {
    if (has_whole ? !is_whole(x) : x.rank() != result.rank()) continue;
    if (Ints order = order_of(x); !std::ranges::is_sorted(order)) return order;
  }
  return own_order(result.rank());
}

std::string OnnxTranslator::name_of(const Tensor& x, const Ints& order) {
  const int added = static_cast<int>(order.size()) - x.rank();
  if (added > 0 && (std::ranges::is_sorted(order) || x.shape().elements() == 1)) return name_of(x);
  if (x.concrete()) {
    if (std::ranges::is_sorted(order)) return constant(x);
    Shape shape = x.shape();
    shape.insert(shape.begin(), added, 1);
    return constant(ops::transpose(ops::reshape(x, shape), order));
  }
  HeldAs value = held(x);
  if (added > 0) {
    const Ints leading = own_order(added);
    value.name = add("Unsqueeze", {value.name, integers(leading)});
    for (int64_t& axis : value.order) axis += added;
    value.order.insert(value.order.begin(), leading.begin(), leading.end());
  }
  if (value.order == order) return value.name;
  Ints places;
  for (const int64_t axis : order) places.push_back(place_of(axis, value.order));
  return add("Transpose", {value.name}, {{"perm", places}});
}

std::string OnnxTranslator::lengths(const Shape& shape) {
  OnnxNames pieces;
  Ints given;
  const auto add_given = [&] { pieces.push_back(integers(std::exchange(given, {}))); };
  for (const Dim length : shape) {
    if (length.known() || length == unknown) {
      given.push_back(length.code());
      continue;
    }
    require(can_tell(length), "it needs an open length that none of the tensors before it has.");
    if (!given.empty()) add_given();
    const auto& [value, axis] = lengths_.at(length.code());
    pieces.push_back(add("Shape", {value}, {{"start", axis}, {"end", axis + 1}}));
  }
  if (!given.empty() || pieces.empty()) add_given();
  return pieces.size() == 1 ? pieces[0] : add("Concat", pieces, {{"axis", 0}});
}

std::string OnnxTranslator::length(Dim length) {
  if (length.known()) return constant(tensor(Ints{length.code()}, {}));
  return add("Squeeze", {lengths({length}), integers({0})});
}

bool OnnxTranslator::is_needed(const Tensor& y) const {
  return read_.contains(y.identity()) || !std::ranges::all_of(y.shape(), [&](Dim length) { return can_tell(length); });
}

}  // namespace lamina::detail
