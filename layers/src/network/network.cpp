#include <algorithm>
#include <map>
#include <set>

#include "core/heritage.h"
#include "core/inspect.h"
#include "core/most_axes.h"
#include "core/names.h"
#include "keras_ops/keras_ops.h"
#include "network/network_body.h"
#include "network/target_scale.h"

namespace lamina {
namespace {

using detail::network_body;

struct InputBody : LayerBody<InputOptions> {
  Tensor tensor;

  void set_up() override {
    Shape shape = options.shape;
    require(shape.size() <= detail::most_axes, "an input has more axes than the limit of {}.", detail::most_axes);
    for (const Dim dim : shape)
      require(dim == unknown || dim.code() > 0, "an input's lengths must be positive or null, got {}.",
              write_value(shape));
    shape.insert(shape.begin(), options.batch_size ? Dim(*options.batch_size) : unknown);
    tensor = detail::add_symbolic_graph_node(std::make_shared<detail::InputOp>(detail::state_of(*this).name), {},
                                             {{shape, options.dtype}})[0];
  }
  Tensor call(const Tensor& /*x*/, const CallArgs& /*args*/) override { refuse("an Input can only come first."); }
};

Layer make_input(InputOptions options) {
  check_options(options, "Input");
  const auto body = std::make_shared<InputBody>();
  body->options = std::move(options);
  return detail::adopt_layer(body, "layers", "InputLayer", body->options.name, true, body->options.dtype);
}

}  // namespace

Input::Input(InputOptions options) : Layer(make_input(std::move(options))) {}
Input::operator Tensor() const { return static_cast<const InputBody&>(body()).tensor; }

namespace detail {

void NetworkBody::set_layers(const std::vector<Layer>& layers) {
  std::unordered_map<std::string, const LayerBase*> by_name;
  for (const Tensor& input : graph.inputs) {
    const SymbolicGraphNode& node = *symbolic_graph_value(input).node;
    if (dynamic_cast<const InputOp*>(node.op.get()) == nullptr) continue;
    require(by_name.try_emplace(producer_name(node), nullptr).second, "two inputs of the model are named '{}'.",
            producer_name(node));
  }
  for (const Layer& layer : layers) {
    require(by_name.try_emplace(layer.name(), &layer.body()).first->second == &layer.body(),
            "two layers of the model are named '{}'. Give each a name of its own.", layer.name());
  }
  LayerState& own = detail::state_of(*this);
  own.sublayers.clear();
  for (const Layer& layer : layers) {
    if (is_keras_op(layer.class_name())) continue;
    own.sublayers.push_back({"", layer});
    own.sublayer_bodies.insert(&layer.body());
  }
  own.report = nullptr;
  // Traces of the old layers end here.
  std::exchange(is_current, TracedFlag(true)).set(false);
}

void NetworkBody::connect(const Tensors& inputs, const Tensors& outputs, InputKeywords input_keywords) {
  graph = CallGraph::between(inputs, outputs, std::move(input_keywords));
  detail::state_of(*this).built_for = specs_of(inputs);
  detail::state_of(*this).is_built = true;
}

void NetworkBody::extend(const Tensors& inputs, Tensors last_output, size_t first) {
  for (size_t i = first; i < sequence.size(); ++i) last_output = sequence[i].first(last_output, {}, sequence[i].second);
  connect(inputs, last_output);
}

void NetworkBody::build_many(const Specs& inputs) {
  require(inputs.size() == 1 && inputs[0].rank() > 0, "it takes one input with a batch axis, got {}.", inputs);
  const Tensor input = Input({.shape = {inputs[0].shape.begin() + 1, inputs[0].shape.end()}, .dtype = inputs[0].dtype});
  extend({input}, {input}, 0);
}

Layer make_network(bool is_sequential, const NetworkOptions& options) {
  const auto body = std::make_shared<NetworkBody>();
  body->is_sequential = is_sequential;
  return adopt_layer(body, "models", is_sequential ? "Sequential" : "Functional", options.name, options.trainable,
                     DType::float32, traits_of<NetworkBody>());
}

void append_layers(const Layer& sequential, const std::vector<std::pair<Layer, Location>>& layers) {
  NetworkBody& body = network_body(sequential);
  const auto old_sequence = body.sequence;
  const CallGraph old_graph = body.graph;
  try {
    for (const auto& [layer, where] : layers) {
      const auto* input = dynamic_cast<const InputBody*>(&layer.body());
      if (input != nullptr && body.sequence.empty() && !sequential.built()) {
        body.connect({input->tensor}, {input->tensor});
      } else {
        body.sequence.emplace_back(layer, where);
      }
    }
    if (sequential.built()) body.extend(Tensors(body.graph.inputs), body.graph.outputs, old_sequence.size());
    std::vector<Layer> all;
    for (const auto& entry : body.sequence) all.push_back(entry.first);
    body.set_layers(all);
  } catch (...) {
    body.sequence = old_sequence;
    body.graph = old_graph;
    state_of(body).is_built = !old_graph.inputs.empty();
    throw;
  }
}

ResultNames::ResultNames(const CallGraph& graph) {
  NameCounter counter;
  for (const Layer& layer : graph.layers) counter.reserve(layer.name());
  const auto fresh = [&](const std::string& prefix) {
    std::string name = counter.next(prefix);
    counter.reserve(name);
    return name;
  };
  for (const Tensor& input : graph.inputs) {
    input_positions_[input.identity()] = inputs.size();
    inputs.push_back(fresh(producer_name(*symbolic_graph_value(input).node)));
  }
  std::unordered_set<const LayerBase*> called;
  for (const SymbolicGraphNode* node : graph.calls) {
    const LayerCall* call = as_layer_call(*node);
    const bool is_first_call = call != nullptr && called.insert(&call->layer.body()).second;
    calls[node] = is_first_call ? call->layer.name() : fresh(producer_name(*node));
  }
}

std::string ResultNames::of(const Tensor& value) const {
  if (const auto found = input_positions_.find(value.identity()); found != input_positions_.end())
    return inputs[found->second];
  const auto [node, output] = symbolic_graph_value(value);
  if (node == nullptr) return "constant";
  return output == 0 ? calls.at(node) : format_text("{}:{}", calls.at(node), output);
}

Heritage& heritage_of(const Layer& layer) { return state_of(layer).heritage; }

std::vector<CallSummary> calls_of(const Network& network) {
  const CallGraph& graph = network_body(network).graph;
  const ResultNames names(graph);
  std::vector<CallSummary> calls;
  // An input is known by its tensor, since it may be one of several results of a node outside the network.
  std::unordered_map<const void*, size_t> positions;
  const auto position_of = [&](const Tensor& value) {
    const auto input = positions.find(value.identity());
    return input != positions.end() ? input->second : positions.at(symbolic_graph_value(value).node);
  };
  for (const Tensor& input : graph.inputs) {
    positions[input.identity()] = calls.size();
    calls.push_back({{}, names.of(input), "Input", {}, {input.spec()}});
  }
  for (const SymbolicGraphNode* node : graph.calls) {
    positions[node] = calls.size();
    CallSummary& summary = calls.emplace_back(CallSummary{{}, names.calls.at(node), "op", {}, node->outputs});
    for (const Tensor& input : node->inputs) {
      summary.inputs.push_back(names.of(input));
      if (symbolic_graph_value(input).node != nullptr) summary.sources.push_back(position_of(input));
    }
    if (const LayerCall* call = as_layer_call(*node)) {
      summary.layer = call->layer;
      summary.class_name = call->layer.class_name();
      if (as_network(call->layer) != nullptr) summary.nested = NetworkHandle(call->layer);
    }
  }
  for (const Tensor& output : graph.outputs) calls[position_of(output)].is_output = true;
  return calls;
}

}  // namespace detail

Network::Network(const TensorList& inputs, const TensorList& outputs, const NetworkOptions& options)
    : Layer(detail::make_network(false, options)) {
  detail::NetworkBody& own = network_body(*this);
  own.connect(inputs, outputs);
  own.set_layers(own.graph.layers);
  if (!options.trainable) set_trainable(false);
}

Network Network::sequence(const std::vector<Layer>& layers, const NetworkOptions& options, const Location& where) {
  const Layer sequential = detail::make_network(true, options);
  std::vector<std::pair<Layer, Location>> placed;
  placed.reserve(layers.size());
  for (const Layer& layer : layers) placed.emplace_back(layer, where);
  detail::append_layers(sequential, placed);
  if (!options.trainable) sequential.set_trainable(false);
  return Network(sequential);
}

void Network::append(const Layer& layer, const Location& where) const {
  detail::append_layers(*this, {{layer, where}});
  if (!trainable()) layer.set_trainable(false);
}

const Tensors& Network::inputs() const { return network_body(*this).graph.inputs; }
const Tensors& Network::outputs() const { return network_body(*this).graph.outputs; }
std::vector<std::string> Network::input_names() const { return detail::ResultNames(network_body(*this).graph).inputs; }

std::vector<std::string> Network::output_names() const {
  if (const auto& keys = network_body(*this).output_keys; !keys.empty()) return keys;
  std::vector<std::string> names;
  for (const Tensor& output : outputs())
    names.push_back(detail::without_target_scale(detail::producer_name(*detail::symbolic_graph_value(output).node)));
  // Outputs of one layer all have its name in Keras, whose logs then show the last one's loss. So the last keeps it.
  std::set<std::string> taken(names.begin(), names.end());
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(name + 1, names.end(), *name) == names.end()) continue;
    int index = 0;
    while (!taken.insert(format_text("{}_{}", *name, index)).second) ++index;
    *name = format_text("{}_{}", *name, index);
  }
  return names;
}

TensorList Network::output_of(const std::string& name) const {
  const detail::CallGraph& graph = network_body(*this).graph;
  const detail::ResultNames names(graph);
  // A node does not hold its own results, so they are found where they are read.
  Tensors read = graph.outputs;
  for (const detail::SymbolicGraphNode* node : graph.calls)
    read.insert(read.end(), node->inputs.begin(), node->inputs.end());
  std::map<size_t, Tensor> results;
  std::vector<std::string> known;
  for (const Tensor& value : read) {
    const auto [node, output] = detail::symbolic_graph_value(value);
    const auto call = names.calls.find(node);
    if (call == names.calls.end()) continue;
    // The outputs come first in `read`, so a layer's result is the one in its target's unit.
    if (call->second == name || names.of(value) == name || detail::without_target_scale(call->second) == name)
      results.try_emplace(output, value);
    if (known.empty() || known.back() != call->second) known.push_back(call->second);
  }
  if (results.empty()) {
    // A name that is merely spelled alike, such as a head's "pooler", is seldom what was meant.
    const bool is_pretrained =
        detail::heritage_of(*this).pretrained != nullptr && std::ranges::count(known, "features") > 0;
    refuse("the model '{}' has no layer '{}'.{}{}", this->name(), name,
           is_pretrained ? " Its pooled vector for each row is 'features', and its states are 'tokens'." : "",
           is_pretrained && name.starts_with("pool") ? "" : suggest(name, known));
  }
  TensorList found;
  for (const auto& entry : results) found.push_back(entry.second);
  return found;
}

Layer Network::get_layer(const std::string& name) const {
  std::vector<std::string> names;
  for (const Layer& layer : layers()) {
    if (layer.name() == name) return layer;
    names.push_back(layer.name());
  }
  refuse("the model '{}' has no layer '{}'.{}", this->name(), name, suggest(name, names));
}

}  // namespace lamina
