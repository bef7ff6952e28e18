#include "core/checks/taint.h"

#include <lamina/graph/device.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace lamina::detail {
namespace {

bool holds_nan(const Tensor& values) {
  if (!is_floating(values.dtype())) return false;
  const auto is_nan = [](auto value) { return std::isnan(value); };
  const Tensor wide = widened(values);
  return wide.dtype() == DType::float32 ? std::ranges::any_of(wide.values<float>(), is_nan)
                                        : std::ranges::any_of(wide.values<double>(), is_nan);
}

/// In a Predictor's graph the weights are constants, so only these ops show where they come in.
bool is_product(const Op& op) { return op.name() == "matmul" || op.name().starts_with("conv"); }

class TaintRun {
 public:
  TaintRun(const Graph& graph, const TaintRules& rules) : graph_(graph), rules_(rules) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const Tensor& input : graph.nodes[i].inputs) uses_end_[input.identity()] = i + 1;
    }
  }

  bool reaches_outputs(const Tensors& inputs, const Tensors& marked) {
    real_.bind(graph_.inputs, inputs);
    marked_.bind(graph_.inputs, marked);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (marked[i].identity() != inputs[i].identity()) note_taint(graph_.inputs[i]);
    }
    for (size_t i = 0; i < taint_end_ && !has_arrived_; ++i) run(graph_.nodes[i]);
    return has_arrived_;
  }

 private:
  using ValueSet = std::unordered_set<const TensorState*>;

  static bool has_any(const ValueSet& set, const Tensors& values) {
    return std::ranges::any_of(values, [&](const Tensor& value) { return set.contains(value.identity()); });
  }

  void run(const Node& node) {
    const bool is_tainted = has_any(tainted_, node.inputs);
    const bool is_learned = as_read(*node.op) != nullptr || is_product(*node.op) || has_any(learned_, node.inputs);
    // A NaN that has become an index is no longer seen.
    const DType dtype = node.outputs.empty() ? DType::boolean : node.outputs[0].dtype();
    has_arrived_ = is_tainted && !is_floating(dtype) && dtype != DType::boolean && node.op->name() == "cast";
    if (has_arrived_) return;

    real_.run(node);
    const Tensors real = real_.values(node.outputs);
    const bool differs = !std::ranges::equal(real_.values(node.inputs), marked_.values(node.inputs), {},
                                             &Tensor::identity, &Tensor::identity);
    if (differs) marked_.run(node);
    for (size_t i = 0; i < real.size(); ++i) {
      const Tensor& output = node.outputs[i];
      if (is_learned) learned_.insert(output.identity());
      if (!differs || !is_floating(output.dtype())) {
        marked_.bind({output}, {real[i]});
        continue;
      }
      const Tensor marked = unless_stopped(node, real[i], marked_.value(output), is_learned);
      marked_.bind({output}, {holds_nan(marked) || holds_nan(real[i] * 0) ? marked : real[i]});
      if (is_tainted) note_taint(output);
    }
  }

  /// NaN goes through a product with 0 and through a bound, which both stop a real number.
  Tensor unless_stopped(const Node& node, const Tensor& real, const Tensor& marked, bool is_learned) const {
    const std::string_view name = node.op->name();
    if (is_learned) return marked;
    if (name == "multiply") {
      const Tensors factors = marked_.values(node.inputs);
      const Tensor has_zero = ops::logical_or(ops::equal(factors[0], 0), ops::equal(factors[1], 0));
      return ops::where(ops::logical_and(has_zero, ops::equal(real, 0)), 0, marked);
    }
    if (!rules_.stops_at_bounds || (name != "relu" && name != "maximum" && name != "minimum")) return marked;
    Tensor result = marked;
    for (const Tensor& bound : name == "relu" ? Tensors{tensor(0, real.dtype())} : marked_.values(node.inputs))
      result = ops::where(ops::equal(real, bound), real, result);
    return result;
  }

  void note_taint(const Tensor& value) {
    if (!holds_nan(marked_.value(value))) return;
    tainted_.insert(value.identity());
    taint_end_ = std::max(taint_end_, uses_end_[value.identity()]);
    has_arrived_ |=
        has_any({value.identity()}, graph_.outputs) || (rules_.counts_gradients && learned_.contains(value.identity()));
  }

  const Graph& graph_;
  TaintRules rules_;
  Replay real_, marked_;
  /// The index behind the last node that takes each value, and behind the last that takes a tainted one.
  std::unordered_map<const TensorState*, size_t> uses_end_;
  size_t taint_end_ = 0;
  /// A learned value depends on a weight.
  ValueSet tainted_, learned_;
  bool has_arrived_ = false;
};

}  // namespace

bool taint_reaches_outputs(const Graph& graph, const Tensors& inputs, const Tensors& marked, const TaintRules& rules) {
  const EagerScope apart;
  const DeviceScope host("cpu");
  return TaintRun(graph, rules).reaches_outputs(inputs, marked);
}

}  // namespace lamina::detail
