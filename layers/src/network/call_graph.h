#pragma once

#include <lamina/graph/internal/ir.h>

#include <unordered_map>

#include "core/layer_state.h"

namespace lamina::detail {

/// For a call whose last inputs Keras got as keywords, their names. Keras's order of layers depends on it.
using InputKeywords = std::unordered_map<const SymbolicGraphNode*, std::vector<std::string>>;

/// The part of a symbolic graph that lies between a network's inputs and its outputs.
struct CallGraph {
  Tensors inputs, outputs;
  /// In the order of their making. The outputs keep them alive.
  std::vector<const SymbolicGraphNode*> calls;
  /// Each once, in the order of Keras's `model.layers`, on which the paths in weights files depend. Keras ops too.
  std::vector<Layer> layers;
  InputKeywords input_keywords;
  /// Whether a layer in it, at any depth, erases masks as Keras 3 does. The result then depends on the order of the
  /// calls, so they run in Keras's.
  bool erases_masks = false;
  std::vector<const SymbolicGraphNode*> run_order = {};

  static CallGraph between(const Tensors& inputs, const Tensors& outputs, InputKeywords input_keywords = {});
  Tensors run(const Tensors& values) const;
};

/// Null for an op that was applied to the tensors directly, and for an Input.
inline const LayerCall* as_layer_call(const SymbolicGraphNode& node) {
  return dynamic_cast<const LayerCall*>(node.op.get());
}

bool erases_input_masks(const Layer& layer);

/// The node of an Input's tensor.
class InputOp final : public Op {
 public:
  explicit InputOp(std::string layer_name) : layer_name(std::move(layer_name)) {}
  std::string_view name() const override { return "input"; }
  Effect effect() const override { return Effect::pure; }
  Specs infer(const Specs& /*inputs*/) const override { throw Error("an Input has no value of its own."); }

  std::string layer_name;
};

/// The name of the Input, layer or op that made a tensor of a symbolic graph.
std::string producer_name(const SymbolicGraphNode& node);

}  // namespace lamina::detail
