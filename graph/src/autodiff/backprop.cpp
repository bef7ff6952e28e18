#include "autodiff/backprop.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/tensor_state.h"
#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

/// A set of floating-point values, keyed by serial, since a tape may hold a stand-in for a tensor.
class FloatSet {
 public:
  explicit FloatSet(const Tensors& values) { add(values); }
  void add(const Tensors& values) {
    for (const Tensor& value : values) {
      if (value.defined() && is_floating(value.dtype())) serials_.insert(serial_of(value));
    }
  }
  Mask has(const Tensors& values) const {
    Mask flags;
    for (const Tensor& value : values) flags.push_back(serials_.contains(serial_of(value)));
    return flags;
  }

 private:
  std::unordered_set<uint64_t> serials_;
};

/// The gradient, or the tangent, of each value so far.
class Derivatives {
 public:
  void add(const Tensors& values, const Tensors& derivatives, const Mask& wanted) {
    for (size_t i = 0; i < derivatives.size(); ++i) {
      if (!wanted.at(i) || !derivatives[i].defined()) continue;
      Tensor& total = totals_[serial_of(values[i])];
      total = add_gradients(total, derivatives[i]);
      if (is_storage_type(values[i].dtype())) total = ops::cast(total, values[i].dtype());
    }
  }
  Tensors of(const Tensors& values) const {
    Tensors found;
    for (const Tensor& value : values) {
      const auto entry = totals_.find(serial_of(value));
      found.push_back(entry == totals_.end() ? Tensor() : entry->second);
    }
    return found;
  }
  /// Drops derivatives, so that eager code frees a gradient once it has been passed on.
  void forget(const Tensors& values, const Mask& kept) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!kept[i]) totals_.erase(serial_of(values[i]));
    }
  }

 private:
  std::unordered_map<uint64_t, Tensor> totals_;
};

/// The inputs through which the op passes derivatives.
Tensors passing_inputs(const Node& node) {
  if (node.op->as<prim::StopGradient>() != nullptr) return {};
  return node.op->as<prim::Snapshot>() != nullptr ? part(node.inputs, 1) : node.inputs;
}

template <class Nodes>
FloatSet all_that_follow(const Nodes& nodes, const Tensors& sources) {
  FloatSet followers(sources);
  for (const Node& node : nodes) {
    if (any(followers.has(passing_inputs(node)))) followers.add(node.outputs);
  }
  return followers;
}

void check_derivatives(const Node& node, const char* kind, const Tensors& derivatives, const Tensors& values) {
  require(derivatives.size() <= values.size(), "the {} of '{}' has {} tensors, but there is room for {}.", kind,
          node.op->name(), derivatives.size(), values.size());
  for (size_t i = 0; i < derivatives.size(); ++i) {
    if (!derivatives[i].defined() || !is_floating(values[i].dtype())) continue;
    require(arithmetic_type(derivatives[i].dtype()) == arithmetic_type(values[i].dtype()) &&
                compatible(derivatives[i].shape(), values[i].shape()),
            "tensor {} of the {} of '{}' must be {}, got {}.", i, kind, node.op->name(), values[i].spec(),
            derivatives[i].spec());
  }
}

/// Records the op's decomposition and differentiates that.
std::optional<Tensors> vjp_of_decomposition(const Op& op, const Backward& backward) {
  const Recording recording;
  // A tensor that is passed twice gets two gradients.
  Tensors inputs;
  for (const Tensor& input : backward.inputs) inputs.push_back(fresh_handle(input));
  const std::optional<Tensors> outputs = op.decompose(inputs);
  if (!outputs) return {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!backward.needs[i]) inputs[i] = {};
  }
  return backprop(recording.nodes, *outputs, backward.gradients, inputs);
}

Tensors vjp_of(const Node& node, const Tensors& gradients, const Mask& needs) {
  const Backward backward{node.inputs, node.outputs, gradients, needs};
  const std::optional<GradientRule> rule = find_gradient(node.op->name());
  std::optional<Tensors> result = rule ? rule->vjp(backward) : node.op->vjp(backward);
  if (!result && node.op->effect() == Effect::pure) result = vjp_of_decomposition(*node.op, backward);
  if (!result) refuse("the op '{}' has no gradient. Give it a vjp, or put stop_gradient before it.", node.op->name());
  check_derivatives(node, "gradient", *result, node.inputs);
  return *result;
}

/// A vjp is linear in the outputs' gradients, and its own vjp with respect to them is the jvp.
Tensors transposed_vjp(const Node& node, const Tensors& tangents) {
  const Recording recording;
  Tensors probes;
  for (const Tensor& output : node.outputs)
    probes.push_back(is_floating(output.dtype()) ? fresh_handle(ops::zeros_like(output)) : Tensor());
  Tensors gradients = vjp_of(node, probes, which_defined(tangents));
  gradients.resize(tangents.size());
  return backprop(recording.nodes, gradients, tangents, probes);
}

Tensors jvp_of(const Node& node, const Tensors& tangents) {
  // A registered gradient goes before the op's own rules in both modes.
  std::optional<Tensors> result =
      find_gradient(node.op->name()) ? std::nullopt : node.op->jvp({node.inputs, node.outputs, tangents});
  if (!result) result = transposed_vjp(node, tangents);
  check_derivatives(node, "tangent", *result, node.outputs);
  return *result;
}

}  // namespace

Tensor fresh_handle(const Tensor& value) { return record(prim::Reshape{value.shape()}, {value}); }

Mask which_floating(const Tensors& values) {
  Mask mask;
  for (const Tensor& value : values) mask.push_back(is_floating(value.dtype()));
  return mask;
}

Mask outputs_that_follow(const Graph& graph, const Mask& inputs) {
  return all_that_follow(graph.nodes, picked(graph.inputs, positions_of(inputs))).has(graph.outputs);
}

Tensors backprop(const std::deque<Node>& nodes, const Tensors& targets, const Tensors& seeds, const Tensors& sources) {
  const size_t node_count = nodes.size();
  const FloatSet asked_for(sources);
  const FloatSet follows_sources = all_that_follow(nodes, sources);

  Derivatives gradients;
  gradients.add(targets, seeds, follows_sources.has(targets));
  for (size_t index = node_count; index-- > 0;) {
    const Node& node = nodes[index];
    const Tensors incoming = gradients.of(node.outputs);
    const Mask needs = follows_sources.has(node.inputs);
    if (!any(which_defined(incoming)) || !any(needs)) continue;
    const OriginScope origin(node.origin);
    gradients.add(node.inputs, vjp_of(node, incoming, needs), needs);
    gradients.forget(node.outputs, asked_for.has(node.outputs));
  }
  return gradients.of(sources);
}

Tensors push_forward(const std::deque<Node>& nodes, const Tensors& sources, const Tensors& tangents,
                     const Tensors& targets) {
  const size_t node_count = nodes.size();
  FloatSet leads_to_targets(targets);
  for (size_t index = node_count; index-- > 0;) {
    const Node& node = nodes[index];
    if (any(leads_to_targets.has(node.outputs))) leads_to_targets.add(passing_inputs(node));
  }

  Derivatives known;
  known.add(sources, tangents, leads_to_targets.has(sources));
  for (size_t index = 0; index < node_count; ++index) {
    const Node& node = nodes[index];
    const Tensors incoming = known.of(node.inputs);
    const Mask wanted = leads_to_targets.has(node.outputs);
    if (!any(which_defined(incoming)) || !any(wanted)) continue;
    const OriginScope origin(node.origin);
    known.add(node.outputs, jvp_of(node, incoming), wanted);
  }
  return known.of(targets);
}

}  // namespace lamina::detail
