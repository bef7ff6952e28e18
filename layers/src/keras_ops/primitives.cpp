// lamina's own ops, applied between the layers of a C++ model, as Keras's. One becomes exactly one, since Keras orders
// a model's layers by how many nodes lie between them and the outputs.

#include <lamina/graph/internal/ops.h>

#include <algorithm>

#include "core/inspect.h"
#include "keras_ops/keras_ops.h"
#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

/// Keras's reshape works out one length at most, so new or dropped axes of length 1 are written as such.
Config reshape_op(const Shape& from, const Shape& to) {
  if (std::count_if(to.begin(), to.end(), [](Dim dim) { return !dim.known(); }) <= 1) {
    Config lengths = Config::list();
    for (const Dim dim : to) lengths.push_back(dim.known() ? dim.code() : -1);
    return keras_op_config("Reshape", {{"newshape", lengths}});
  }
  Config key = Config::list();
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && j < to.size() && from[i] == to[j]) {
      key.push_back(Config::map());
      ++i;
      ++j;
    } else if (j < to.size() && to[j] == 1) {
      key.push_back(nullptr);
      ++j;
    } else if (i < from.size() && from[i] == 1) {
      key.push_back(0);
      ++i;
    } else {
      return {};
    }
  }
  return keras_op_config("GetItem", {{"key", key}});
}

Config slice_op(Config range) {
  std::vector<Config> key(range.take("axis").as_integer(), Config::map());
  if (range.at("stop") == ops::SliceOptions().stop) range.set("stop", nullptr);
  key.push_back(std::move(range));
  return keras_op_config("GetItem", {{"key", Config::list(std::move(key))}});
}

}  // namespace

Config keras_op_for(const SymbolicGraphNode& node) {
  if (const auto* call = dynamic_cast<const prim::KerasCall*>(node.op.get())) {
    if (call->keras_class == nullptr) return {};
    Config config = keras_op_config(call->keras_class);
    config.set(config.class_name(), call->arguments);
    return config;
  }
  const std::string_view name = node.op->name();
  const Config attributes = node.op->attributes();
  const Spec& output = node.outputs.at(0);
  if (output.dtype == DType::boolean && (name == "minimum" || name == "maximum"))
    return keras_op_config(name == "minimum" ? "LogicalAnd" : "LogicalOr");
  // Keras would do the arithmetic after this cast in 8 bits, where lamina widens them.
  if (name == "cast" && size_of(output.dtype) == 1 && output.dtype != DType::boolean) return {};
  if ((prim::elementwise_facts(*node.op) != nullptr && name != "cast") || name == "softmax" ||
      name == "stop_gradient") {
    for (const auto& entry : keras_ops()) {
      if (name == snake_case(entry.first)) return keras_op_config(entry.first);
    }
  }
  if (name == "sum" || name == "max") {
    const bool keepdims = output.rank() == node.inputs.at(0).rank();
    return keras_op_config(name == "sum" ? "Sum" : "Max", {{"axis", attributes.at("axes")}, {"keepdims", keepdims}});
  }
  if (name == "matmul" && !attributes.at("transpose_a").as_bool() && !attributes.at("transpose_b").as_bool())
    return keras_op_config("Matmul");
  if (name == "argmax") return keras_op_config("Argmax", {{"axis", -1}});
  if (name == "broadcast_to" && output.shape.known())
    return keras_op_config("BroadcastTo", {{"shape", write_value(output.shape)}});
  if (name == "cast") return keras_op_config("Cast", {{"dtype", attributes.at("dtype")}});
  if (name == "concatenate") return keras_op_config("Concatenate", {{"axis", attributes.at("axis")}});
  if (name == "gather") return keras_op_config("Take", {{"axis", 0}});
  if (name == "reshape") return reshape_op(node.inputs.at(0).shape(), output.shape);
  if (name == "slice") return slice_op(attributes.at("range"));
  if (name == "transpose") return keras_op_config("Transpose", {{"axes", attributes.at("axes")}});
  return {};
}

}  // namespace lamina::detail
