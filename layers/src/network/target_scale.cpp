#include "network/target_scale.h"

#include <lamina/layers/preprocessing.h>

#include "network/network_body.h"

namespace lamina::detail {
namespace {

constexpr std::string_view target_scale_suffix = "_target_scale";

bool is_target_scale(const Layer& layer) {
  return layer.class_name() == "Rescaling" && layer.name().ends_with(target_scale_suffix);
}

GivenValues given_values(const std::vector<double>& numbers) {
  return GivenValues::from_config(numbers.size() == 1 ? Config(numbers[0]) : write_value(numbers));
}

}  // namespace

std::optional<Layer> last_layer_of(const Network& network, size_t output) {
  const auto [node, result] = symbolic_graph_value(network.outputs().at(output));
  const LayerCall* call = node != nullptr ? as_layer_call(*node) : nullptr;
  if (call == nullptr) return {};
  return as_network(call->layer) != nullptr ? last_layer_of(NetworkHandle(call->layer), result) : call->layer;
}

TargetScale target_scale_of(const Network& network, size_t output) {
  const std::optional<Layer> layer = last_layer_of(network, output);
  if (!layer || !is_target_scale(*layer)) return {};
  const auto options = read_options<RescalingOptions>(layer->config().arguments(), layer->name());
  return {options.scale.values.to_vector<double>(), options.offset.values.to_vector<double>()};
}

void set_target_scale(const Network& network, size_t output, const TargetScale& scale) {
  NetworkBody& body = network_body(network);
  Tensors outputs = body.graph.outputs;
  Tensor& value = outputs.at(output);
  const SymbolicGraphNode& node = *symbolic_graph_value(value).node;
  const LayerCall* nested = as_layer_call(node);
  if (nested != nullptr && as_network(nested->layer) != nullptr && !target_scale_of(network, output).scale.empty()) {
    set_target_scale(NetworkHandle(nested->layer), symbolic_graph_value(value).output, scale);
    // New outputs make a compiled model read the scale again.
    value = nested->layer(node.inputs)[symbolic_graph_value(value).output];
    return body.connect(Tensors(body.graph.inputs), outputs, body.graph.input_keywords);
  }
  if (const LayerCall* call = as_layer_call(node); call != nullptr && is_target_scale(call->layer)) {
    value = Tensor(node.inputs[0]);
    if (body.is_sequential) body.sequence.pop_back();
  }
  if (!scale.scale.empty()) {
    // The target's own unit may be past the range of 16 bits.
    const Rescaling layer({.scale = given_values(scale.scale),
                           .offset = given_values(scale.offset),
                           .dtype = value.dtype() == DType::float64 ? DType::float64 : DType::float32,
                           .name = producer_name(*symbolic_graph_value(value).node).append(target_scale_suffix)});
    value = layer(value);
    if (body.is_sequential) body.sequence.emplace_back(layer, Location());
  }
  body.connect(Tensors(body.graph.inputs), outputs, body.graph.input_keywords);
  std::vector<Layer> sequence;
  for (const auto& entry : body.sequence) sequence.push_back(entry.first);
  body.set_layers(body.is_sequential ? sequence : body.graph.layers);
}

std::string without_target_scale(std::string layer_name) {
  if (layer_name.ends_with(target_scale_suffix)) layer_name.resize(layer_name.size() - target_scale_suffix.size());
  return layer_name;
}

}  // namespace lamina::detail
