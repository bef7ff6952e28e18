#include "network/call_graph.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/layers/attention.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/call_args.h"
#include "network/in_place_masks.h"
#include "network/keras_export.h"
#include "network/network_body.h"

namespace lamina::detail {
namespace {

/// Calls of one layer are one operation; any other node is its own.
const void* operation_of(const SymbolicGraphNode& node) {
  const LayerCall* call = as_layer_call(node);
  return call != nullptr ? static_cast<const void*>(&call->layer.body()) : &node;
}

/// The node's tensors as Keras lists them: the positional ones, then the others by their keywords.
Tensors in_keras_order(const SymbolicGraphNode& node, const InputKeywords& input_keywords) {
  const LayerCall* call = as_layer_call(node);
  if (call == nullptr) return node.inputs;
  Tensors ordered = node.inputs;
  const CallArgs args = take_keyword_tensors(call->args, ordered);
  std::multimap<std::string, Tensor> by_keyword;
  if (const auto named = input_keywords.find(&node); named != input_keywords.end()) {
    for (auto keyword = named->second.rbegin(); keyword != named->second.rend() && !ordered.empty(); ++keyword) {
      by_keyword.emplace(*keyword, ordered.back());
      ordered.pop_back();
    }
  }
  constexpr std::array mask_names = {"query_mask", "value_mask", "key_mask"};
  const bool names_its_masks = call->layer.traits().input_form == InputForm::query_value_key;
  for (const auto& [keyword, value] : given_keywords(args)) {
    for (size_t i = 0; i < value.tensors.size(); ++i) {
      const bool is_named_mask = names_its_masks && keyword == "mask" && i < mask_names.size();
      by_keyword.emplace(is_named_mask ? mask_names.at(i) : keyword, value.tensors[i]);
    }
  }
  for (const auto& entry : by_keyword) {
    if (entry.second.defined()) ordered.push_back(entry.second);
  }
  return ordered;
}

/// A depth-first walk back from the outputs, as Keras makes it.
struct Walk {
  /// Each node after those that it reads.
  std::vector<const SymbolicGraphNode*> finished;
  /// The order in which operations were first met.
  std::unordered_map<const void*, size_t> first_met;

  Walk(const Tensors& inputs, const Tensors& outputs, const InputKeywords& keywords) : keywords_(keywords) {
    for (const Tensor& input : inputs) inputs_.insert(input.identity());
    for (const Tensor& output : outputs) {
      enter(output);
      while (!stack_.empty()) {
        auto& [node, read, next] = stack_.back();
        if (next < read.size()) {
          enter(Tensor(read[next++]));
        } else {
          finished.push_back(node);
          stack_.pop_back();
        }
      }
    }
  }

  /// Null for an input of the network, and for a constant.
  const SymbolicGraphNode* producer(const Tensor& value) const {
    return inputs_.contains(value.identity()) ? nullptr : symbolic_graph_value(value).node;
  }

 private:
  void enter(const Tensor& value) {
    const SymbolicGraphNode* node = producer(value);
    if (node == nullptr || !entered_.insert(node).second) return;
    require(dynamic_cast<const InputOp*>(node->op.get()) == nullptr,
            "the outputs depend on the Input '{}', which is not among the model's inputs.", producer_name(*node));
    first_met.try_emplace(operation_of(*node), first_met.size());
    stack_.push_back({node, in_keras_order(*node, keywords_)});
  }

  struct Visit {
    const SymbolicGraphNode* node;
    Tensors read;
    size_t next = 0;
  };

  const InputKeywords& keywords_;
  std::unordered_set<const TensorState*> inputs_;
  std::unordered_set<const SymbolicGraphNode*> entered_;
  std::vector<Visit> stack_;
};

/// Keras's distances from the outputs. A shared layer lies as deep as its deepest call.
struct Depths {
  std::unordered_map<const void*, int64_t> of_operations;
  /// The depth, and how many nodes got one earlier.
  std::unordered_map<const SymbolicGraphNode*, std::pair<int64_t, size_t>> of_nodes;

  Depths(const Walk& walk, const InputKeywords& keywords) {
    const auto depth_of = [&](const SymbolicGraphNode* node) -> int64_t& {
      return of_nodes.try_emplace(node, 0, of_nodes.size()).first->second.first;
    };
    for (auto node = walk.finished.rbegin(); node != walk.finished.rend(); ++node) {
      int64_t& depth = of_operations[operation_of(**node)];
      depth = depth_of(*node) = std::max(depth, depth_of(*node));
      for (const Tensor& input : in_keras_order(**node, keywords)) {
        int64_t& parent = depth_of(walk.producer(input));
        parent = std::max(parent, depth + 1);
      }
    }
  }
};

/// Furthest from the outputs first, then as they were met.
std::vector<Layer> layers_by_depth(const Walk& walk, const Depths& depths) {
  std::map<std::pair<int64_t, size_t>, Layer> ordered;
  for (const SymbolicGraphNode* node : walk.finished) {
    const void* operation = operation_of(*node);
    if (const LayerCall* call = as_layer_call(*node))
      ordered[{-depths.of_operations.at(operation), walk.first_met.at(operation)}] = call->layer;
  }
  std::vector<Layer> layers;
  layers.reserve(ordered.size());
  for (const auto& entry : ordered) layers.push_back(entry.second);
  return layers;
}

std::vector<const SymbolicGraphNode*> calls_by_depth(const Walk& walk, const Depths& depths) {
  std::vector<const SymbolicGraphNode*> calls = walk.finished;
  std::ranges::sort(calls, {}, [&](const SymbolicGraphNode* node) {
    const auto [depth, index] = depths.of_nodes.at(node);
    return std::pair(-depth, index);
  });
  return calls;
}

Tensors call_with_masks_in_place(const LayerCall& call, Tensors inputs, CallArgs args, InPlaceMasks& masks) {
  if (as_network(call.layer) != nullptr && args.mask.size() <= inputs.size()) {
    for (size_t i = 0; i < args.mask.size(); ++i) {
      if (args.mask[i].defined()) masks.set(inputs[i], ops::cast(args.mask[i], DType::boolean));
    }
    for (Tensor& input : inputs) input = masks.updated(input);
    args.mask.clear();
  }
  if (!erases_input_masks(call.layer)) return call.layer(inputs, args, call.where);
  // Keras 3 replaces a given `query_mask` by the query's own.
  if (!args.mask.empty()) args.mask[0] = {};
  Tensors outputs = call.layer(inputs, args, call.where);
  for (const Tensor& input : inputs) masks.set(input, {});
  return outputs;
}

/// `value` as this input takes it. It may lack a last axis of length 1.
Tensor fitted(Tensor value, const Tensor& input) {
  const Shape& expected = input.shape();
  const Tensor mask = value.mask();
  if (value.rank() + 1 == expected.rank() && expected.back() == 1) value = ops::expand_dims(value, -1);
  require(compatible(value.shape(), expected), "its input '{}' has shape {}, got {}.",
          producer_name(*symbolic_graph_value(input).node), expected, value.shape());
  return ops::cast(value, input.dtype()).with_mask(mask);
}

}  // namespace

bool erases_input_masks(const Layer& layer) {
  const auto* attention = dynamic_cast<const LayerBody<MultiHeadAttentionOptions>*>(&layer.body());
  return attention != nullptr && attention->options.erases_input_masks;
}

std::string producer_name(const SymbolicGraphNode& node) {
  if (const auto* input = dynamic_cast<const InputOp*>(node.op.get())) return input->layer_name;
  const LayerCall* call = as_layer_call(node);
  return call != nullptr ? call->layer.name() : std::string(node.op->name());
}

CallGraph CallGraph::between(const Tensors& inputs, const Tensors& outputs, InputKeywords input_keywords) {
  require(!inputs.empty() && !outputs.empty(), "a model needs an input and an output.");
  std::unordered_set<const TensorState*> distinct;
  for (const Tensor& input : inputs) {
    require(symbolic_graph_value(input).node != nullptr, "a model's inputs must come from Input.");
    require(distinct.insert(input.identity()).second, "the input '{}' is listed twice.",
            producer_name(*symbolic_graph_value(input).node));
  }
  for (const Tensor& output : outputs)
    require(symbolic_graph_value(output).node != nullptr, "a model's outputs must follow from its inputs.");

  const Walk walk(inputs, outputs, input_keywords);
  const Depths depths(walk, input_keywords);
  CallGraph graph{inputs, outputs, walk.finished, layers_by_depth(walk, depths), std::move(input_keywords)};
  std::sort(graph.calls.begin(), graph.calls.end(),
            [](const SymbolicGraphNode* a, const SymbolicGraphNode* b) { return a->serial < b->serial; });
  graph.erases_masks = std::ranges::any_of(graph.layers, [](const Layer& layer) {
    const NetworkBody* inner = as_network(layer);
    return inner != nullptr ? inner->graph.erases_masks : erases_input_masks(layer);
  });
  graph.run_order = graph.erases_masks ? calls_by_depth(walk, depths) : graph.calls;
  return graph;
}

Tensors CallGraph::run(const Tensors& values) const {
  require(values.size() == inputs.size(), "it takes {} inputs, got {}.", inputs.size(), values.size());
  std::optional<InPlaceMasks> own_masks;
  if (erases_masks && InPlaceMasks::current() == nullptr) own_masks.emplace();
  InPlaceMasks* const masks = erases_masks ? InPlaceMasks::current() : nullptr;
  Replay given;
  for (size_t i = 0; i < inputs.size(); ++i) given.bind({inputs[i]}, {fitted(values[i], inputs[i])});
  std::unordered_map<const SymbolicGraphNode*, Tensors> results;
  const auto values_of = [&](const Tensors& operands) {
    Tensors found = given.values(operands);
    for (Tensor& value : found) {
      if (const auto [node, output] = symbolic_graph_value(value); node != nullptr) value = results.at(node).at(output);
      if (masks != nullptr) value = masks->updated(value);
    }
    return found;
  };
  const auto results_of = [&](const SymbolicGraphNode& node) -> Tensors {
    Tensors arguments = values_of(node.inputs);
    const LayerCall* call = as_layer_call(node);
    if (const auto* composed = dynamic_cast<const prim::KerasCall*>(node.op.get())) return composed->apply(arguments);
    if (call == nullptr) return record_op(given.dims.resolve(node.op), arguments);
    const CallArgs args = take_keyword_tensors(call->args, arguments);
    if (KerasExport* saving = KerasExport::current()) saving->see(node, arguments);
    if (masks != nullptr) return call_with_masks_in_place(*call, std::move(arguments), args, *masks);
    return call->layer(arguments, args, call->where);
  };
  for (const SymbolicGraphNode* node : run_order) {
    const Tensors& made = results[node] = results_of(*node);
    for (size_t i = 0; i < made.size(); ++i) given.dims.bind(node->outputs.at(i).shape, made[i].shape());
  }
  return values_of(outputs);
}

}  // namespace lamina::detail
