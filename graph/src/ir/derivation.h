#pragma once

// A layer that is called on a constant runs at once, but its result may then become part of a model, as a position
// Embedding's does. So an eager result that follows from trainable weights keeps its derivation, as nodes of a symbolic
// graph.

#include <lamina/graph/op.h>

#include <functional>

namespace lamina::detail {

/// Whether eager results keep derivations now. They do not in a trace, under a tape and inside a layer's call, where no
/// model is being built.
bool keeps_derivations();
bool any_derived(const Tensors& tensors);

/// `outputs`, marked as the results of an op on `inputs`, which `op_for` is given as a symbolic graph has them.
/// `trainable_layer` names the layer if the op has trainable weights of its own. If it is empty and no input is
/// derived, nothing is marked.
Tensors with_derivation(Tensors outputs, const Tensors& inputs, const std::function<OpPtr(const Tensors&)>& op_for,
                        const std::string& trainable_layer);

/// The tensors, with each derived one replaced by its node. Refuses a derivation that was too large to keep.
Tensors with_derivation_nodes(Tensors tensors);

}  // namespace lamina::detail
