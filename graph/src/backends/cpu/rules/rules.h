#pragma once

// The rewrite rules that the backend puts in order, and what they share.

#include "backends/cpu/rules/fused_ops.h"
#include "compiler/editor.h"

namespace lamina::cpu {

using detail::GraphEditor;
using detail::Node;

// In normalization_rules.cpp.
void fuse_batch_norm_relu_grad(GraphEditor& editor, const Node& node);
void gate_before_pool_grad(GraphEditor& editor, const Node& node);
void split_batch_norm(GraphEditor& editor, const Node& node);
void fuse_scale_and_offset(GraphEditor& editor, const Node& node);
void fuse_normalize_residual(GraphEditor& editor, const Node& node);
void fuse_normalize_relu(GraphEditor& editor, const Node& node);
void fuse_normalize_ceiling(GraphEditor& editor, const Node& node);
void fuse_normalize_pool(GraphEditor& editor, const Node& node);
void fuse_conv_statistics(GraphEditor& editor, const Node& node);

// In layout_rules.cpp.
void cancel_transposes(GraphEditor& editor, const Node& node);

// In padding_rules.cpp.
/// Whether a float32 value is known to hold only zeros.
bool is_zeros(const GraphEditor& editor, const Tensor& value);
void fuse_padding(GraphEditor& editor, const Node& node);

// In product_rules.cpp.
void fuse_bias(GraphEditor& editor, const Node& node);
void fuse_addend(GraphEditor& editor, const Node& node);
void fuse_relu(GraphEditor& editor, const Node& node);
void fuse_ceiling(GraphEditor& editor, const Node& node);
void fuse_relu_grad(GraphEditor& editor, const Node& node);

template <class Definition>
const Definition* float_op(const Node& node) {
  const auto* op = node.op->as<Definition>();
  return op != nullptr && node.outputs[0].dtype() == DType::float32 ? op : nullptr;
}

/// The op as a fused product. A plain product counts as one without steps.
template <class Product>
std::optional<Fused<Product>> as_fused(const Op& op) {
  if (const auto* plain = op.as<Product>()) return Fused<Product>{.product = *plain};
  if (const auto* fused = op.as<Fused<Product>>()) return *fused;
  return {};
}

/// The value's producer, if the value has one use. With a second reader, a fused producer would be computed twice.
template <class Definition>
const Node* sole_producer(const GraphEditor& editor, const Tensor& value) {
  return editor.use_count(value) == 1 ? editor.producer<Definition>(value) : nullptr;
}

inline bool same(const Tensor& a, const Tensor& b) { return a.identity() == b.identity(); }

/// Whether `vector` has one value for each channel of `x`, and broadcasts over the rest.
inline bool is_per_channel(const Tensor& vector, const Tensor& x) {
  return vector.rank() >= 1 && vector.rank() <= x.rank() && vector.shape().back() == x.shape().back() &&
         vector.shape().elements() == x.shape().back();
}

/// The value of a positive constant scalar, or else 0.
inline double ceiling_in(const Tensor& bound) {
  return bound.concrete() && bound.rank() == 0 && bound.item<double>() > 0 ? bound.item<double>() : 0;
}

inline Tensors with(Tensors inputs, const Tensor& last) {
  inputs.push_back(last);
  return inputs;
}

inline void replace_all(GraphEditor& editor, const Tensors& old_values, const Tensors& new_values) {
  for (size_t i = 0; i < old_values.size(); ++i) editor.replace(old_values[i], new_values[i]);
}

}  // namespace lamina::cpu
