#pragma once

// The functions of `keras.ops`, which a saved graph holds between its layers. Each is a layer of the class `ops.Name`
// here, but none is among a model's layers, nor in its weights file.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/layer.h>

namespace lamina::detail {

inline constexpr std::string_view keras_op_prefix = "ops.";
inline bool is_keras_op(std::string_view class_name) { return class_name.starts_with(keras_op_prefix); }

Layer make_keras_op(const std::string& class_name, const Config& arguments);

/// `{ops.Name: {arguments}}` for a node that is no layer call; null if no one op of Keras does the same.
Config keras_op_for(const SymbolicGraphNode& node);

}  // namespace lamina::detail
