#include "backprop.h"

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/arrange.h"

namespace lamina::detail {
namespace {

/// Records the op's decomposition and differentiates that.
std::optional<Tensors> vjp_of_decomposition(const Op& op, const Backward& backward) {
  const Recording recording;
  // A handle for each input, so that a tensor passed twice gets two gradients.
  Tensors inputs;
  for (const Tensor& input : backward.inputs) inputs.push_back(record(prim::Reshape{input.shape()}, {input}));
  const std::optional<Tensors> outputs = op.decompose(inputs);
  if (!outputs) return {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!backward.needs[i]) inputs[i] = {};
  }
  return backprop(recording.nodes, *outputs, backward.gradients, inputs);
}

Tensors vjp_of(const Node& node, const Backward& backward) {
  const OriginScope origin(node.origin);
  std::optional<Tensors> gradients = node.op->vjp(backward);
  if (!gradients && node.op->effect() == Effect::pure) gradients = vjp_of_decomposition(*node.op, backward);
  require(gradients.has_value(), "the op '{}' has no gradient. Give it a vjp, or put stop_gradient before it.",
          node.op->name());
  require(gradients->size() <= node.inputs.size(), "the gradient of '{}' has {} tensors for {} inputs.",
          node.op->name(), gradients->size(), node.inputs.size());
  for (size_t i = 0; i < gradients->size(); ++i) {
    const Tensor& gradient = (*gradients)[i];
    if (!backward.needs[i] || !gradient.defined()) continue;
    require(gradient.dtype() == node.inputs[i].dtype() && compatible(gradient.shape(), node.inputs[i].shape()),
            "the gradient of '{}' for input {} must be {}, got {}.", node.op->name(), i, node.inputs[i].spec(),
            gradient.spec());
  }
  return *gradients;
}

/// The floating-point values that follow from `sources`.
std::unordered_set<const TensorState*> dependents(const std::deque<Node>& nodes, const Tensors& sources) {
  std::unordered_set<const TensorState*> found;
  const auto insert_floats = [&](const Tensors& values) {
    for (const Tensor& value : values) {
      if (value.defined() && is_floating(value.dtype())) found.insert(value.identity());
    }
  };
  insert_floats(sources);
  for (const Node& node : nodes) {
    const auto is_found = [&](const Tensor& input) { return found.contains(input.identity()); };
    if (std::any_of(node.inputs.begin(), node.inputs.end(), is_found)) insert_floats(node.outputs);
  }
  return found;
}

}  // namespace

Tensor add_gradients(const Tensor& a, const Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a + b : a;
}

Tensors backprop(const std::deque<Node>& nodes, const Tensors& targets, const Tensors& seeds, const Tensors& sources) {
  const size_t node_count = nodes.size();
  const auto relevant = dependents(nodes, sources);
  std::unordered_map<const TensorState*, Tensor> gradients;
  const auto accumulate = [&](const Tensor& value, const Tensor& gradient) {
    if (!gradient.defined() || !relevant.contains(value.identity())) return;
    Tensor& total = gradients[value.identity()];
    total = add_gradients(total, gradient);
  };
  const auto gradients_of = [&](const Tensors& values) {
    Tensors found;
    for (const Tensor& value : values) {
      const auto entry = gradients.find(value.identity());
      found.push_back(entry == gradients.end() ? Tensor() : entry->second);
    }
    return found;
  };

  for (size_t i = 0; i < targets.size(); ++i) accumulate(targets[i], seeds.at(i));
  for (size_t index = node_count; index-- > 0;) {
    const Node& node = nodes[index];
    const Tensors incoming = gradients_of(node.outputs);
    if (std::none_of(incoming.begin(), incoming.end(), std::mem_fn(&Tensor::defined))) continue;
    std::vector<bool> needs;
    for (const Tensor& input : node.inputs) needs.push_back(relevant.contains(input.identity()));
    if (std::find(needs.begin(), needs.end(), true) == needs.end()) continue;
    const Tensors outgoing = vjp_of(node, {node.inputs, node.outputs, incoming, needs});
    for (size_t i = 0; i < outgoing.size(); ++i) accumulate(node.inputs[i], outgoing[i]);
  }
  return gradients_of(sources);
}

}  // namespace lamina::detail
