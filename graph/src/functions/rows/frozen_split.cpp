#include "functions/rows/frozen_split.h"

#include <algorithm>
#include <unordered_set>

#include "functions/operation_count.h"
#include "functions/rows/row_analysis.h"
#include "ir/replay.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

class FrozenSplitter {
 public:
  FrozenSplitter(const Graph& graph, const Specs& sample, const IsConstant& is_constant) : graph_(graph) {
    analyse(sample, is_constant);
    measure(sample);
  }

  std::optional<FrozenSplit> split() {
    FrozenSplit parts;
    for (const Tensor& output : graph_.outputs) needed_.insert(output.identity());
    // Backwards, so that a node knows whether the head reads it.
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const Node& node = graph_.nodes[i];
      const Tensors wanted = needed_among(node.outputs);
      if (wanted.empty() && node.op->effect() != Effect::stateful) continue;
      if (!wanted.empty() && all_keepable(wanted) && !is_better_repeated(node, wanted)) {
        parts.head.inputs.insert(parts.head.inputs.end(), wanted.begin(), wanted.end());
        continue;
      }
      parts.head.nodes.push_back(node);
      for (const Tensor& input : node.inputs) needed_.insert(input.identity());
    }
    const Tensors inputs = needed_among(graph_.inputs);
    parts.head.inputs.insert(parts.head.inputs.end(), inputs.begin(), inputs.end());
    std::ranges::reverse(parts.head.nodes);
    parts.head.outputs = graph_.outputs;
    if (parts.head.inputs.empty() || !all_keepable(parts.head.inputs) || !knows_its_lengths(parts.head)) return {};

    parts.base = {graph_.inputs, graph_.nodes, parts.head.inputs};
    prune(parts.base, parts.base.nodes.size());
    parts.base_operations = operations_of(parts.base);
    parts.head_operations = operations_of(parts.head);
    parts.head = with_one_row_symbol(parts.head);
    return parts;
  }

 private:
  using Kind = RowDependence::Kind;

  void analyse(Specs inputs, const IsConstant& is_constant) {
    for (Spec& input : inputs) input.shape[0] = rows();
    Trace scratch(Trace::Kind::compiler);
    RowAnalysis analysis(is_constant);
    Replay replay;
    replay.bind(graph_.inputs, scratch.add_inputs(inputs));
    for (const Tensor& input : graph_.inputs)
      analysis.set(replay.value(input), dependence_[input.identity()] = {Kind::own_row});
    for (const Node& node : graph_.nodes) {
      replay.run(node);
      analysis.visit({replay.dims.resolve(node.op), replay.values(node.inputs), replay.values(node.outputs), {}});
      for (const Tensor& output : node.outputs) dependence_[output.identity()] = analysis.of(replay.value(output));
    }
  }

  void measure(const Specs& sample) {
    sample_rows_ = static_cast<double>(int64_t{sample[0].shape[0]});
    Trace scratch(Trace::Kind::compiler);
    sized_.bind(graph_.inputs, scratch.add_inputs(sample));
    for (const Node& node : graph_.nodes) sized_.run(node);
  }

  Dim rows() const { return graph_.inputs[0].shape()[0]; }

  RowDependence dependence_of(const Tensor& value) const {
    const auto found = dependence_.find(value.identity());
    return found != dependence_.end() ? found->second : RowDependence();
  }

  Tensors needed_among(Tensors values) const {
    std::erase_if(values, [&](const Tensor& value) { return !needed_.contains(value.identity()); });
    return values;
  }

  bool all_keepable(const Tensors& values) const {
    return std::ranges::all_of(values, [&](const Tensor& value) {
      return dependence_of(value) == RowDependence{Kind::own_row} &&
             Shape(value.shape().begin() + 1, value.shape().end()).known();
    });
  }

  double bytes_in(const Tensors& values) const {
    double bytes = 0;
    for (const Tensor& value : values) bytes += static_cast<double>(sized_.value(value).spec().bytes());
    return bytes;
  }

  double operations_of(const Node& node) const {
    const auto is_constant = [&](const Tensor& output) { return dependence_of(output).kind == Kind::constant; };
    if (node.op->effect() != Effect::pure || std::ranges::all_of(node.outputs, is_constant)) return 0;
    return operation_count(sized_.dims.resolve(node.op), specs_of(sized_.values(node.inputs)));
  }

  double operations_of(const Graph& graph) const {
    double total = 0;
    for (const Node& node : graph.nodes) total += operations_of(node);
    return total / sample_rows_;
  }

  /// An op that costs no more than reading its result is left to the head, if its inputs take no more room. So a value
  /// is not kept a second time as its own square or in another shape.
  bool is_better_repeated(const Node& node, const Tensors& wanted) const {
    Tensors with_rows;
    for (const Tensor& input : node.inputs) {
      const auto is_input = [&](const Tensor& other) { return other.identity() == input.identity(); };
      if (dependence_of(input).kind == Kind::own_row && std::ranges::none_of(with_rows, is_input))
        with_rows.push_back(input);
    }
    return !with_rows.empty() && all_keepable(with_rows) && bytes_in(with_rows) <= bytes_in(wanted) &&
           operations_of(node) <= bytes_in(wanted);
  }

  /// An op may name an open length that only values of the base have.
  bool knows_its_lengths(const Graph& head) const {
    std::unordered_set<int64_t> known = {rows().code()};
    const auto learn = [&](const Tensors& values) {
      for (const Tensor& value : values) {
        for (const Dim length : value.shape()) known.insert(length.code());
      }
    };
    learn(head.inputs);
    for (const Node& node : head.nodes) {
      if (!std::ranges::all_of(symbols_named_by(*node.op), [&](Dim length) { return known.contains(length.code()); }))
        return false;
      learn(node.outputs);
    }
    return true;
  }

  /// A reshape may have given the rows of a kept value a symbol of their own.
  Graph with_one_row_symbol(const Graph& head) const {
    Specs inputs = specs_of(head.inputs);
    for (Spec& input : inputs) input.shape[0] = rows();
    Trace trace(Trace::Kind::compiler);
    return trace.finish(replay(head, trace.add_inputs(inputs)));
  }

  const Graph& graph_;
  std::unordered_map<const TensorState*, RowDependence> dependence_;
  /// The graph's values in the sample's shapes.
  Replay sized_;
  double sample_rows_ = 0;
  /// The values that the head reads.
  std::unordered_set<const TensorState*> needed_;
};

}  // namespace

std::optional<FrozenSplit> split_frozen(const Graph& graph, const Specs& sample, const IsConstant& is_constant) {
  const EagerScope apart;
  return FrozenSplitter(graph, sample, is_constant).split();
}

uint64_t write_count(const Variable& variable) { return variable.identity()->write_count; }

}  // namespace lamina::detail
