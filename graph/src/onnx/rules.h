#pragma once

#include "onnx/translator.h"
#include "ops/picture_ops.h"

namespace lamina::detail {

// Each family of rules writes the nodes for an op of its own and sets the outputs, or else returns false.

bool write_elementwise(OnnxTranslator& out, const Node& node);
bool write_arranging(OnnxTranslator& out, const Node& node);
bool write_along_axes(OnnxTranslator& out, const Node& node);
bool write_product(OnnxTranslator& out, const Node& node);
bool write_window(OnnxTranslator& out, const Node& node);
bool write_resize(OnnxTranslator& out, const Node& node);
bool write_recurrence(OnnxTranslator& out, const Node& node);
bool write_control_flow(OnnxTranslator& out, const Node& node);

/// The op in others, where no rule takes it and it has no decomposition of its own.
std::optional<Tensors> decomposed_for_onnx(const Node& node);
/// The same for a Resize.
Tensor resized_axis_by_axis(const prim::Resize& op, const Tensor& x);

/// ONNX's order of the axes of (batch, space…, channels).
Ints channels_first_order(int rank);
/// Sets `y` to the elements of `source` in its own shape.
void set_reshaped(OnnxTranslator& out, const Tensor& y, const ShapedValue& source);

}  // namespace lamina::detail
