#include "network/cloning.h"

#include "core/call_args.h"
#include "core/inspect.h"
#include "core/lora.h"
#include "core/quantizable.h"
#include "keras_ops/keras_ops.h"
#include "network/network_body.h"

namespace lamina::detail {
namespace {

class Cloner {
 public:
  Layer clone(const Layer& layer) {
    if (layer == Layer()) return {};
    if (const auto found = clones_.find(&layer.body()); found != clones_.end()) return found->second;
    return clones_[&layer.body()] = made_like(layer);
  }

 private:
  Layer made_like(const Layer& layer) {
    if (const NetworkBody* network = as_network(layer)) return network_like(*network);
    if (const Remake remake = state_of(layer).remake)
      return remake(layer, [this](const Layer& option) { return clone(option); });
    const Config config = layer.config();
    if (is_keras_op(layer.class_name())) return make_keras_op(layer.class_name(), config.arguments());
    try {
      return Layer::from_config(config);
    } catch (Error& error) {
      error.add_context(format_text("cloning the layer '{}' from its config: ", layer.name()));
      throw;
    }
  }

  static std::vector<Input> inputs_like(const CallGraph& graph) {
    const std::vector<std::string> names = ResultNames(graph).inputs;
    std::vector<Input> inputs;
    for (size_t i = 0; i < names.size(); ++i) {
      const Spec spec = without_symbols(graph.inputs[i].spec());
      const Dim rows = spec.shape[0];
      inputs.emplace_back(
          InputOptions{.shape = {spec.shape.begin() + 1, spec.shape.end()},
                       .batch_size = rows.known() ? std::optional(static_cast<int>(rows)) : std::nullopt,
                       .dtype = spec.dtype,
                       .name = names[i]});
    }
    return inputs;
  }

  Layer network_like(const NetworkBody& old) {
    Layer made = make_network(old.is_sequential, {.name = state_of(old).name});
    state_of(made).trainable.set(state_of(old).trainable.get());
    const std::vector<Input> inputs = inputs_like(old.graph);
    NetworkBody& body = network_body(made);
    body.input_keys = old.input_keys;
    body.output_keys = old.output_keys;
    if (!old.is_sequential) {
      connect_like(old.graph, Tensors(inputs.begin(), inputs.end()), body);
      return made;
    }
    std::vector<std::pair<Layer, Location>> sequence;
    sequence.reserve(inputs.size() + old.sequence.size());
    for (const Input& input : inputs) sequence.emplace_back(input, Location());
    for (const auto& [layer, where] : old.sequence) sequence.emplace_back(clone(layer), where);
    append_layers(made, sequence);
    return made;
  }

  void connect_like(const CallGraph& old, const Tensors& inputs, NetworkBody& body) {
    Replay given;
    given.bind(old.inputs, inputs);
    std::unordered_map<const SymbolicGraphNode*, Tensors> results;
    const auto values_of = [&](Tensors values) {
      for (Tensor& value : values) {
        const Tensor input = given.value(value);
        const auto [node, output] = symbolic_graph_value(value);
        value = input.identity() != value.identity() || node == nullptr ? input : results.at(node).at(output);
      }
      return values;
    };
    InputKeywords keywords;
    for (const SymbolicGraphNode* node : old.calls) {
      Tensors operands = values_of(node->inputs);
      Tensors& made = results[node];
      if (const LayerCall* call = as_layer_call(*node)) {
        const CallArgs args = take_keyword_tensors(call->args, operands);
        made = call_in_symbolic_graph(clone(call->layer), operands, args, call->where);
      } else {
        made = record_op(given.dims.resolve(node->op), operands);
      }
      for (size_t i = 0; i < made.size(); ++i) given.dims.bind(node->outputs.at(i).shape, made[i].shape());
      if (const auto named = old.input_keywords.find(node); named != old.input_keywords.end())
        keywords[symbolic_graph_value(made.at(0)).node] = named->second;
    }
    body.connect(inputs, values_of(old.outputs), std::move(keywords));
    body.set_layers(body.graph.layers);
  }

  std::unordered_map<const LayerBase*, Layer> clones_;
};

/// No config holds the adapters of a model's `enable_lora`, nor which sublayers of a layer are frozen.
void copy_adapters_and_freezing(const Layer& original, const Layer& clone) {
  std::unordered_map<std::string, Layer> originals;
  for (const LayerVariables& each : variables_by_path(original)) originals.emplace(each.path, each.layer);
  for (const LayerVariables& each : variables_by_path(clone)) {
    const auto old = originals.find(each.path);
    const AdapterBody* adapter = old != originals.end() ? adapter_of(old->second) : nullptr;
    if (adapter != nullptr && adapter_of(each.layer) == nullptr)
      as_lora_host(each.layer)->add_adapter(adapter->settings);
  }
  // Parents come first, so a sublayer's own setting prevails.
  for (const LayerVariables& each : variables_by_path(clone)) {
    const auto old = originals.find(each.path);
    if (old != originals.end() && old->second.trainable() != each.layer.trainable())
      each.layer.set_trainable(old->second.trainable());
  }
}

}  // namespace

Network cloned_network(const Network& network) {
  const EagerScope apart;
  const Layer clone = Cloner().clone(network);
  std::unordered_set<const LayerBase*> old_layers;
  for_each_layer(network, [&](const Layer& layer) { old_layers.insert(&layer.body()); });
  for_each_layer(clone, [&](const Layer& layer) {
    require(!old_layers.contains(&layer.body()) || layer.weights().empty(),
            "the clone would share the weights of '{}', which a layer holds in an option that is no Layer.",
            layer.name());
  });
  copy_adapters_and_freezing(network, clone);
  copy_quantization(network, clone);
  return NetworkHandle(clone);
}

}  // namespace lamina::detail
