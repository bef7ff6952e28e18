// A network as a config's `model` section, with the additions that Keras's files need: `specs` and `shared`.

#include <algorithm>

#include "core/call_args.h"
#include "core/quantizable.h"
#include "keras_ops/keras_ops.h"
#include "network/constants.h"
#include "network/keras_export.h"
#include "network/network_body.h"
#include "network/text_inputs.h"

namespace lamina::detail {
namespace {

Config input_config(const NetworkBody& network, size_t position) {
  const Tensor& input = network.graph.inputs[position];
  const Shape shape = without_symbols(input.spec()).shape;
  Config config = Config::map(
      {{"shape", write_value(Shape(shape.begin() + 1, shape.end()))}, {"dtype", write_value(input.dtype())}});
  if (shape[0].known()) config.set("batch_size", shape[0].code());
  return as_strings(network, position, std::move(config));
}

/// The last of `values` are the tensors of `args`. Their specs name their keywords, which tells a file's writer
/// that those hold tensors and no plain values, even if the layer's class is not registered.
Config specs_config(const Tensors& values, const CallArgs& args = {}) {
  std::vector<Config> specs;
  for (const Tensor& value : values) {
    specs.push_back(Config::map(
        {{"shape", write_value(without_symbols(value.spec()).shape)}, {"dtype", write_value(value.dtype())}}));
  }
  size_t next = specs.size() - keyword_tensors(args).size();
  for (const auto& [keyword, value] : given_keywords(args)) {
    for (const Tensor& tensor : value.tensors) {
      if (tensor.defined()) specs[next++].set("keyword", keyword);
    }
  }
  return Config::list(std::move(specs));
}

/// Keras must be told of each projection of an attention that is int8.
void list_int8_projections(const Layer& attention, Config& arguments) {
  Config names = Config::list();
  for (const Layer& projection : attention.layers()) {
    if (written_policy(projection).quantization() == Quantization::int8) names.push_back(projection.name());
  }
  if (!names.items().empty()) arguments.set("int8_projections", std::move(names));
}

class Writer {
 public:
  explicit Writer(const NetworkBody& root) { count_holders(root); }

  Config arguments(const NetworkBody& network) {
    const LayerState& state = state_of(network);
    require(state.is_built, "the model '{}' has no input yet. Start it with an Input, or call it once.", state.name);
    const KerasExport* for_keras = network.is_sequential ? nullptr : KerasExport::current();
    const CallGraph graph = for_keras != nullptr ? for_keras->rewritten(network.graph) : network.graph;
    const ResultNames names(graph);
    Config config = Config::map({{"name", state.name}, {"trainable", state.trainable.get()}});
    if (network.is_sequential) {
      config.set("input", input_config(network, 0)).set("name", names.inputs[0]);
    } else {
      Config inputs = Config::map();
      for (size_t i = 0; i < graph.inputs.size(); ++i) inputs.set(names.inputs[i], input_config(network, i));
      config.set("inputs", std::move(inputs));
    }
    Config entries = Config::list();
    for (const SymbolicGraphNode* node : graph.calls) entries.push_back(entry(*node, network, graph, names));
    config.set("layers", std::move(entries));
    if (!network.is_sequential) config.set("outputs", names_config(graph.outputs, names));
    if (!network.input_keys.empty()) config.set("input_keys", write_value(network.input_keys));
    if (!network.output_keys.empty()) config.set("output_keys", write_value(network.output_keys));
    return config;
  }

 private:
  void count_holders(const NetworkBody& network) {
    for (const Sublayer& sublayer : state_of(network).sublayers) {
      const LayerBase* body = &sublayer.layer.body();
      const NetworkBody* inner = as_network(sublayer.layer);
      if (++holders_[body] == 2) shared_ids_.try_emplace(body, shared_ids_.size() + 1);
      if (holders_[body] == 1 && inner != nullptr) count_holders(*inner);
    }
  }

  /// An op takes a scalar as a plain number, as it does in Keras.
  static Config operand(const Tensor& value, const ResultNames& names, bool is_for_op = false) {
    if (!value.concrete()) return names.of(value);
    const Config constant = write_constant(value);
    return is_for_op && value.rank() == 0 ? constant.at("value") : constant;
  }

  static Config names_config(const Tensors& values, const ResultNames& names, bool is_for_op = false) {
    Config list = Config::list();
    for (const Tensor& value : values) list.push_back(operand(value, names, is_for_op));
    return list;
  }

  static Config op_entry(const SymbolicGraphNode& node, const NetworkBody& network, const ResultNames& names) {
    Config config = keras_op_for(node);
    require(!config.is_null(),
            "the model '{}' applies '{}' outside a layer, in a way for which a model file has no op. Put it in a "
            "layer, or save only the weights.",
            state_of(network).name, producer_name(node));
    Config& own = *config.find(config.class_name());
    own.set("name", names.calls.at(&node));
    own.set("inputs", names_config(node.inputs, names, true));
    own.set("specs", specs_config(node.inputs));
    return config;
  }

  Config definition(const Layer& layer) {
    const NetworkBody* inner = as_network(layer);
    Config config = inner != nullptr ? Config::object("models", layer.class_name(), arguments(*inner)) : layer.config();
    const bool is_attention = config.family() == "layers" && layer.traits().input_form == InputForm::query_value_key;
    if (is_attention && KerasExport::current() != nullptr)
      list_int8_projections(layer, *config.find(layer.class_name()));
    if (const auto id = shared_ids_.find(&layer.body()); id != shared_ids_.end())
      config.find(layer.class_name())->set("shared", id->second);
    return config;
  }

  Config entry(const SymbolicGraphNode& node, const NetworkBody& network, const CallGraph& graph,
               const ResultNames& names) {
    const LayerCall* call = as_layer_call(node);
    if (call == nullptr) return op_entry(node, network, names);
    const std::string &layer_name = call->layer.name(), &result_name = names.calls.at(&node);
    // Keras makes an op anew for each call.
    const bool is_op = is_keras_op(call->layer.class_name());
    const bool is_reuse = !network.is_sequential && !is_op && result_name != layer_name;
    Config config = is_reuse ? Config::map({{"Reuse", Config::map({{"layer", layer_name}, {"name", result_name}})}})
                             : definition(call->layer);
    Config& own = *config.find(config.class_name());
    if (config.class_name() == "Functional") own.set("model_inputs", own.take("inputs"));
    if (is_op) own.set("name", result_name);
    Tensors positional = node.inputs;
    take_keyword_tensors(call->args, positional);
    if (!network.is_sequential) own.set("inputs", names_config(positional, names, is_op));
    if (const auto named = graph.input_keywords.find(&node); named != graph.input_keywords.end())
      own.set("by_keyword", write_value(named->second));
    const Config keywords = write_call_args(call->args, call->layer.traits().keywords,
                                            [&](const Tensor& value) { return operand(value, names); });
    if (!keywords.keys().empty()) own.set("call", keywords);
    own.set("specs", specs_config(node.inputs, call->args));
    return config;
  }

  std::unordered_map<const LayerBase*, int> holders_;
  std::unordered_map<const LayerBase*, size_t> shared_ids_;
};

}  // namespace

Config NetworkBody::arguments() const { return Writer(*this).arguments(*this); }

}  // namespace lamina::detail
