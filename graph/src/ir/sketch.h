#pragma once

// A functional model is built outside any trace, from `Input` tensors. Such a sketch has no list of nodes: each tensor
// holds the node that made it, and the model finds its nodes by walking back from its outputs.

#include <lamina/graph/op.h>

namespace lamina::detail {

struct SketchNode {
  OpPtr op;
  Tensors inputs;
  Specs outputs;
  /// Grows in the order in which nodes are made.
  uint64_t serial = 0;

  ~SketchNode();
};

struct SketchValue {
  /// Null if the tensor is no part of a sketch.
  const SketchNode* node;
  size_t output;
};
SketchValue sketch_value(const Tensor& tensor);
bool any_in_sketch(const Tensors& tensors);

Tensors add_sketch_node(OpPtr op, Tensors inputs, Specs outputs);

}  // namespace lamina::detail
