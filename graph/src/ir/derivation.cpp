#include "ir/derivation.h"

#include <algorithm>

#include "base/first_defaults.h"
#include "ir/symbolic_graph.h"
#include "ir/tensor_state.h"
#include "ir/trace.h"

namespace lamina::detail {

struct Derivation {
  /// The result as a value of a symbolic graph; undefined if that would hold too much memory.
  Tensor node = {};
  /// Roughly the memory that the node and those before it hold.
  size_t bytes = 0;
  /// A layer whose weights it follows from.
  std::string trainable_layer;
};

namespace {

/// A derivation holds on to its constants. Most eager results never enter a model, and must not keep whole batches
/// alive, so it may be only this large, or twice as large as the result.
constexpr size_t small_derivation_bytes = size_t{64} << 10;
constexpr size_t symbolic_graph_node_bytes = 512;

const Derivation* derivation_of(const Tensor& tensor) { return tensor.identity()->derivation.get(); }

/// A layer may hand back a tensor that others hold too.
Tensor derived_copy(const Tensor& tensor, Derivation derivation) {
  const TensorState& old = *tensor.identity();
  if (old.sparse != nullptr) return tensor;
  return Tensor(std::make_shared<TensorState>(
      TensorState{.spec = old.spec,
                  .buffer = old.buffer,
                  .on_device = old.on_device,
                  .logits = old.logits,
                  .logits_activation = old.logits_activation,
                  .mask = old.mask,
                  .derivation = std::make_shared<const Derivation>(std::move(derivation))}));
}

}  // namespace

bool keeps_derivations() {
  const Frame& frame = Frame::current();
  return frame.trace() == nullptr && !frame.is_recorded() && !inside_layer_call() && !FirstDefaults::apply();
}

bool any_derived(const Tensors& tensors) { return std::ranges::any_of(tensors, derivation_of); }

Tensors with_derivation(Tensors outputs, const Tensors& inputs, const std::function<OpPtr(const Tensors&)>& op_for,
                        const std::string& trainable_layer) {
  Derivation all = {.bytes = symbolic_graph_node_bytes, .trainable_layer = trainable_layer};
  bool is_whole = true;
  for (const Tensor& input : inputs) {
    const Derivation* before = derivation_of(input);
    all.bytes += before != nullptr ? before->bytes : input.spec().bytes();
    is_whole &= before == nullptr || before->node.defined();
    if (before != nullptr && all.trainable_layer.empty()) all.trainable_layer = before->trainable_layer;
  }
  if (all.trainable_layer.empty()) return outputs;
  size_t result_bytes = 0;
  for (const Tensor& output : outputs) result_bytes += output.spec().bytes();
  Tensors nodes(outputs.size());
  if (is_whole && all.bytes <= std::max(small_derivation_bytes, 2 * result_bytes)) {
    const Tensors operands = with_derivation_nodes(inputs);
    nodes = add_symbolic_graph_node(op_for(operands), operands, specs_of(outputs));
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = derived_copy(outputs[i], {nodes[i], nodes[i].defined() ? all.bytes : 0, all.trainable_layer});
  return outputs;
}

Tensors with_derivation_nodes(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    const Derivation* derivation = derivation_of(tensor);
    if (derivation == nullptr) continue;
    require(derivation->node.defined(),
            "a constant comes from {}, which was called on more values than a model keeps, so it could not be trained. "
            "Give it those values through an Input or in a layer of your own, or use ops::stop_gradient to keep the "
            "constant as it is.",
            derivation->trainable_layer);
    tensor = Tensor(derivation->node);
  }
  return tensors;
}

}  // namespace lamina::detail
