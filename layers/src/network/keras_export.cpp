// Keras drops all keys of config.json that it does not know when it saves a model again. So where its rules differ
// from lamina's, the file says what lamina does in plain layers and ops.

#include "network/keras_export.h"

#include <lamina/graph/ops.h>
#include <lamina/layers/core.h>
#include <lamina/layers/merging.h>

#include <algorithm>
#include <set>

#include "core/adaptation.h"
#include "core/call_args.h"
#include "core/inspect.h"
#include "core/names.h"
#include "keras_ops/keras_ops.h"
#include "network/network_body.h"

namespace lamina::detail {
namespace {

thread_local KerasExport* innermost_export = nullptr;

using MasksByCall = std::unordered_map<const SymbolicGraphNode*, KerasExport::InputMasks>;
/// How many Identity layers follow each call of a layer, to move it forward in Keras's order of layers.
using Spacers = std::unordered_map<const LayerBase*, int>;

/// Only for the quirks of single classes of Keras 3. What kind of layer something is, its traits say.
bool has_class(const Layer& layer, std::initializer_list<std::string_view> classes) {
  return std::ranges::find(classes, layer.class_name()) != classes.end();
}

bool has_flag(const Layer& layer, const char* option) {
  if (as_network(layer) != nullptr) return false;
  const Config arguments = layer.body().arguments();
  return arguments.find(option) != nullptr && arguments.at(option) == Config(true);
}

bool is_keras2_merge(const Layer& layer) {
  return layer.traits().input_form == InputForm::list && has_flag(layer, "keras2_masks");
}

/// Whether it is a call of the attention op with a sequence, whose own mask hides keys.
bool takes_mask_of_sequence(const Layer& layer, const Tensors& inputs) {
  return has_class(layer, {"ops.DotProductAttention"}) && inputs.size() == 4 && is_floating(inputs[3].dtype());
}

/// Whether the rewriting of this call depends on which of its inputs have masks.
bool depends_on_masks(const SymbolicGraphNode* node) {
  const LayerCall* call = as_layer_call(*node);
  return call != nullptr && (!call->args.mask.empty() || !call->args.initial_state.empty() ||
                             has_class(call->layer, {"MultiHeadAttention"}) || is_keras2_merge(call->layer) ||
                             takes_mask_of_sequence(call->layer, node->inputs));
}

/// The layers whose order decides where Keras finds weights, vocabularies and an optimizer's slots: it numbers the
/// layers of each class.
std::vector<Layer> numbered_layers(const CallGraph& graph) {
  std::set<std::string> with_weights;
  std::multiset<std::string> with_vocabularies;
  for (const Layer& layer : graph.layers) {
    if (!layer.weights().empty()) with_weights.insert(layer.class_name());
    if (as_text_reader(layer) != nullptr || as_adaptable(layer) != nullptr)
      with_vocabularies.insert(layer.class_name());
  }
  std::vector<Layer> layers = graph.layers;
  std::erase_if(layers, [&](const Layer& layer) {
    return !with_weights.contains(layer.class_name()) && with_vocabularies.count(layer.class_name()) < 2;
  });
  return layers;
}

/// Makes a graph's calls again, with the added ones between them.
class GraphForKeras {
 public:
  GraphForKeras(const CallGraph& graph, const MasksByCall& masks, const Spacers& spacers)
      : graph_(graph), masks_(masks), spacers_(spacers), own_names_(graph) {
    for (const std::string& name : own_names_.inputs) names_.reserve(name);
    for (const auto& entry : own_names_.calls) names_.reserve(entry.second);
    for (const SymbolicGraphNode* node : graph.calls) {
      for (const Tensor& input : node->inputs) readers_[input.identity()].insert(node);
    }
    for (const Tensor& output : graph.outputs) readers_[output.identity()].insert(nullptr);
  }

  CallGraph finish() {
    for (const SymbolicGraphNode* node : graph_.calls) results_of(*node);
    Tensors outputs;
    for (const Tensor& output : graph_.outputs) outputs.push_back(value_of(output, &Results::plain));
    return CallGraph::between(graph_.inputs, outputs, keywords_);
  }

 private:
  struct Results {
    Tensors plain, behind_spacers;
  };

  /// A call that is being rewritten.
  struct Call {
    Layer layer;
    std::string name;
    Tensors inputs;
    CallArgs args;
    KerasExport::InputMasks masks;
    /// For each input, whether nothing else can see what the call does to its mask.
    std::vector<bool> is_private;

    Tensor given_mask(size_t input) const { return input < args.mask.size() ? args.mask[input] : Tensor(); }
  };

  bool is_input(const Tensor& value) const {
    return std::ranges::any_of(graph_.inputs, [&](const Tensor& own) { return own.identity() == value.identity(); });
  }

  Tensor value_of(const Tensor& old, Tensors Results::*which) {
    const auto [node, output] = symbolic_graph_value(old);
    return node == nullptr || is_input(old) ? old : (results_of(*node).*which).at(output);
  }

  const Results& results_of(const SymbolicGraphNode& node) {
    if (const auto found = results_.find(&node); found != results_.end()) return found->second;
    Tensors inputs;
    for (const Tensor& input : node.inputs) inputs.push_back(value_of(input, &Results::behind_spacers));
    const std::string& name = own_names_.calls.at(&node);
    if (!any_in_symbolic_graph(inputs)) inputs.at(0) = tied_to_input(inputs[0], name);
    const LayerCall* call = as_layer_call(node);
    Tensors plain = call != nullptr ? rewritten_call(node, *call, std::move(inputs))
                                    : add_symbolic_graph_node(node.op, std::move(inputs), node.outputs);
    Tensors spaced = plain;
    const auto spacers = call != nullptr ? spacers_.find(&call->layer.body()) : spacers_.end();
    for (int i = 0; spacers != spacers_.end() && i < spacers->second; ++i) {
      for (Tensor& x : spaced) x = Identity({.dtype = policy_for(x), .name = names_.next(name + "_spacer")})(x);
    }
    return results_[&node] = {std::move(plain), std::move(spaced)};
  }

  Tensors rewritten_call(const SymbolicGraphNode& node, const LayerCall& old, Tensors inputs) {
    Call call = {old.layer, own_names_.calls.at(&node), {}, take_keyword_tensors(old.args, inputs), {}, {}};
    call.inputs = std::move(inputs);
    if (const auto seen = masks_.find(&node); seen != masks_.end()) call.masks = seen->second;
    call.masks.present.resize(call.inputs.size());
    for (size_t i = 0; i < call.inputs.size(); ++i) call.is_private.push_back(is_private(node.inputs[i]));

    if (state_of(call.layer).family != "custom" && !erases_input_masks(call.layer)) {
      place_given_masks(call);
      if (has_class(call.layer, {"MultiHeadAttention"})) protect_masks(call);
      if (call.layer.traits().is_recurrent) name_mask_beside_states(call);
      if (takes_mask_of_sequence(call.layer, call.inputs)) spell_out_key_mask(call);
      if (merges_masks_unlike_keras3(call)) return {merged_as_keras2(call)};
    }
    Tensors all = call.inputs;
    for (const Tensor& keyword : keyword_tensors(call.args)) all.push_back(keyword);
    Tensors outputs = add_symbolic_graph_node(std::make_shared<LayerCall>(call.layer, call.args, old.where),
                                              std::move(all), node.outputs);
    if (const auto named = graph_.input_keywords.find(&node); named != graph_.input_keywords.end())
      keywords_[symbolic_graph_value(outputs.at(0)).node] = named->second;
    return outputs;
  }

  /// One call reads it, and in Keras it is an object of its own. A layer such as Dropout may hand back its input.
  bool is_private(const Tensor& old) const {
    const SymbolicGraphNode* node = symbolic_graph_value(old).node;
    const LayerCall* call = node != nullptr && !is_input(old) ? as_layer_call(*node) : nullptr;
    if (call == nullptr || readers_.at(old.identity()).size() > 1 || as_network(call->layer) != nullptr) return false;
    return !call->layer.weights().empty() || has_class(call->layer, {"TimeDistributed", "ops.Multiply"}) ||
           (has_class(call->layer, {"Average"}) && node->inputs.size() > 1);
  }

  /// In lamina every layer takes a `mask` in the place of its inputs' own. In Keras only some do.
  void place_given_masks(Call& call) {
    const Layer& layer = call.layer;
    if (keyword_tensors({.mask = call.args.mask}).empty() || layer.traits().is_recurrent ||
        has_class(layer, {"BatchNormalization", "GlobalAveragePooling1D", "Softmax", "TimeDistributed"}))
      return;
    call.args.mask.resize(call.inputs.size());
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      Tensor &input = call.inputs[i], &mask = call.args.mask[i];
      if (has_class(layer, {"AdditiveAttention", "Attention"})) {
        // These take all their masks from the list, or none.
        if (!mask.defined() && call.masks.present[i]) mask = mask_of(input, call.name);
      } else if (mask.defined() && as_network(layer) != nullptr) {
        if (!call.is_private[i] && !graph_.erases_masks) input = without_mask(input, call.name);
      } else if (mask.defined() && (i == 0 || layer.traits().input_form != InputForm::query_value_key)) {
        input = with_mask(input, std::exchange(mask, {}), names_.next(call.name + "_masked"));
        call.masks.present[i] = true;
        call.is_private[i] = false;
        call.masks.are_one = false;
      }
    }
  }

  /// Keras's MultiHeadAttention erases the masks of its inputs, so it gets copies of those that others read.
  void protect_masks(Call& call) {
    std::unordered_map<const TensorState*, Tensor> copies;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.masks.present[i] || call.is_private[i]) continue;
      Tensor& x = call.inputs[i];
      Tensor& copy = copies[x.identity()];
      if (!copy.defined()) copy = Average({.dtype = policy_for(x), .name = names_.next(call.name + "_copy")})({x, x});
      x = copy;
    }
  }

  /// Given an `initial_state`, Keras 3's recurrent layers heed only a mask that the call names.
  void name_mask_beside_states(Call& call) {
    if (call.args.initial_state.empty() || !call.masks.present[0] || call.given_mask(0).defined() ||
        state_of(call.layer).states_hide_mask)
      return;
    call.args.mask = Tensors{mask_of(call.inputs[0], call.name)};
  }

  /// No op of Keras reads a tensor's mask.
  void spell_out_key_mask(Call& call) {
    if (!call.masks.present[3]) return call.inputs.pop_back();
    const Config key = Config::list({Config::map(), Config(), Config()});
    call.inputs[3] = op("GetItem", call.name, {mask_of(call.inputs[3], call.name)}, {{"key", key}});
  }

  static bool merges_masks_unlike_keras3(const Call& call) {
    if (std::ranges::count(call.masks.present, true) == 0 || !is_keras2_merge(call.layer)) return false;
    if (has_class(call.layer, {"Concatenate"})) {
      const Shape& shape = call.inputs[0].shape();
      if (shape.axis(call.layer.body().arguments().at("axis").as_integer()) != shape.rank() - 1) return false;
    }
    return !call.masks.are_one || has_class(call.layer, {"Maximum", "Minimum", "Multiply"});
  }

  /// Merges the bare values, and then masks each step that is masked in any input.
  Tensor merged_as_keras2(Call& call) {
    Tensors masks;
    int rank = 0;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.masks.present[i]) continue;
      rank = std::max(rank, masks.emplace_back(mask_of(call.inputs[i], call.name)).rank());
      call.inputs[i] = without_mask(call.inputs[i], call.name);
    }
    Tensor joint;
    for (Tensor& mask : masks) {
      while (mask.rank() < rank) mask = op("ExpandDims", call.name, {mask}, {{"axis", 1}});
      joint = joint.defined() ? op("LogicalAnd", call.name, {joint, mask}) : mask;
    }
    // The name goes to the last layer, since logs and losses know an output by it. Other calls may need it more.
    const auto is_same_layer = [&](const SymbolicGraphNode* node) {
      return as_layer_call(*node) != nullptr && as_layer_call(*node)->layer == call.layer;
    };
    const bool gives_up_name = std::ranges::count_if(graph_.calls, is_same_layer) == 1;
    Config config = call.layer.config();
    config.find(config.class_name())->set("name", names_.next(call.name + "_values"));
    const Tensor values = Layer::from_config(config)(call.inputs);
    return with_mask(values, joint, gives_up_name ? call.name : names_.next(call.name + "_masked"));
  }

  /// Keras runs a layer on constants at once, and leaves it out of the model. So the constant is made to depend on an
  /// input, whatever that holds.
  Tensor tied_to_input(const Tensor& constant, const std::string& name) {
    return op("Where", name, {op("Any", name, {some_numbers()}), constant, constant});
  }

  /// An input or, if they all hold text, what the first layer makes of it.
  Tensor some_numbers() {
    const SymbolicGraphNode* text_call = nullptr;
    for (const Tensor& input : graph_.inputs) {
      const auto readers = readers_.find(input.identity());
      if (readers == readers_.end()) continue;
      const auto reads_text = [&](const SymbolicGraphNode* node) {
        const LayerCall* call = node != nullptr ? as_layer_call(*node) : nullptr;
        for (size_t i = 0; call != nullptr && i < node->inputs.size(); ++i) {
          if (node->inputs[i].identity() == input.identity() && text_layer_of(call->layer, i)) return true;
        }
        return false;
      };
      const auto reader = std::ranges::find_if(readers->second, reads_text);
      if (reader == readers->second.end()) return input;
      if (text_call == nullptr) text_call = *reader;
    }
    return text_call != nullptr ? results_of(*text_call).plain.at(0) : graph_.inputs[0];
  }

  /// No op of Keras gives a tensor's mask, but its Multiply takes a masked value as 1.
  Tensor mask_of(const Tensor& x, const std::string& name) {
    const Tensor zeros = Subtract({.dtype = policy_for(x), .name = names_.next(name + "_zeros")})({x, x});
    const Tensor padding =
        Multiply({.dtype = policy_for(x), .name = names_.next(name + "_padding")})({zeros, op("OnesLike", name, {x})});
    return op("Any", name, {op("NotEqual", name, {padding, tensor(1, x.dtype())})}, {{"axis", -1}});
  }

  Tensor without_mask(const Tensor& x, const std::string& name) {
    return op("Multiply", name, {x, tensor(1, x.dtype())});
  }

  /// Only a wrapper or a model takes a mask and leaves the values alone. It must be of a class that no layer with
  /// weights has here, or it would change that layer's number.
  Tensor with_mask(const Tensor& x, const Tensor& mask, const std::string& name) {
    const std::vector<Layer> numbered = numbered_layers(graph_);
    const auto is_free = [&](std::string_view class_name) {
      return std::ranges::none_of(numbered, [&](const Layer& layer) { return layer.class_name() == class_name; });
    };
    const Identity identity({.dtype = policy_for(x), .name = name + "_identity"});
    if (x.rank() >= 3 && mask.rank() >= 2 && is_free("TimeDistributed")) {
      const Config arguments =
          Config::map({{"layer", identity.config()}, {"dtype", policy_for(x).config()}, {"name", name}});
      return Layer::from_config(Config::map({{"TimeDistributed", arguments}}))(x, {.mask = mask});
    }
    const Shape shape = without_symbols(x.spec()).shape;
    const Input input({.shape = {shape.begin() + 1, shape.end()}, .dtype = x.dtype(), .name = name + "_input"});
    const bool is_sequential = is_free("Sequential");
    require(is_sequential || is_free("Functional"),
            "a Keras 3 file cannot hold the mask of '{}' beside a TimeDistributed, a Sequential and a Functional that "
            "have weights. Move that layer into a model of its own, or save only the weights.",
            name);
    const Layer model = is_sequential ? make_network(true, {.name = name})
                                      : Layer(Network(Tensor(input), identity(Tensor(input)), {.name = name}));
    if (is_sequential) append_layers(model, {{input, {}}, {identity, {}}});
    // A model puts the mask on the very tensor that it is given.
    return model(without_mask(x, name), {.mask = mask});
  }

  Tensor op(const std::string& op_name, const std::string& name, const Tensors& inputs,
            const std::vector<Config::Entry>& options = {}) {
    Config arguments = Config::map(options);
    arguments.set("name", names_.next(format_text("{}_{}", name, snake_case(op_name))));
    return make_keras_op(std::string(keras_op_prefix) + op_name, arguments)(inputs);
  }

  static DTypePolicy policy_for(const Tensor& x) { return is_floating(x.dtype()) ? x.dtype() : DType::float32; }

  const CallGraph& graph_;
  const MasksByCall& masks_;
  const Spacers& spacers_;
  const ResultNames own_names_;
  NameCounter names_;
  /// Null stands for the graph's outputs.
  std::unordered_map<const TensorState*, std::set<const SymbolicGraphNode*>> readers_;
  std::unordered_map<const SymbolicGraphNode*, Results> results_;
  InputKeywords keywords_;
};

}  // namespace

KerasExport::KerasExport() : outer_(std::exchange(innermost_export, this)) {}
KerasExport::~KerasExport() { innermost_export = outer_; }
KerasExport* KerasExport::current() { return innermost_export; }

void KerasExport::see(const SymbolicGraphNode& call, const Tensors& inputs) {
  InputMasks& masks = masks_[&call];
  masks.present.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].mask().defined()) masks.present[i] = true;
    masks.are_one &= inputs[i].mask().identity() == inputs[0].mask().identity();
  }
}

CallGraph KerasExport::rewritten(const CallGraph& graph) const {
  const auto is_on_constants = [](const SymbolicGraphNode* node) { return !any_in_symbolic_graph(node->inputs); };
  if (std::ranges::none_of(graph.calls, depends_on_masks) && std::ranges::none_of(graph.calls, is_on_constants))
    return graph;
  // Keras orders layers by their distance from the outputs, which the added calls change. With the old order, one set
  // of weights fits the model with them and without.
  const std::vector<Layer> wanted = numbered_layers(graph);
  Spacers spacers;
  for (size_t tries = 0; tries <= 16 * graph.calls.size(); ++tries) {
    CallGraph result = GraphForKeras(graph, masks_, spacers).finish();
    const std::vector<Layer> found = numbered_layers(result);
    const auto too_late = std::mismatch(found.rbegin(), found.rend(), wanted.rbegin(), wanted.rend()).first;
    if (too_late == found.rend()) return result;
    ++spacers[&too_late->body()];
  }
  refuse(
      "Keras 3 would put the layers of this model in another order, and mix up their weights. Save only the weights.");
}

Config config_for_keras(const Network& model) {
  const EagerScope apart;
  KerasExport scope;
  bool needs_trace = false;
  for_each_layer(model, [&](const Layer& layer) {
    const NetworkBody* network = as_network(layer);
    needs_trace |= network != nullptr && std::ranges::any_of(network->graph.calls, depends_on_masks);
  });
  if (needs_trace) {
    Trace trace;
    Tensors inputs;
    for (const Tensor& input : model.inputs()) inputs.push_back(trace.add_input(without_symbols(input.spec())));
    // Not through the model's own call, which would replace the losses of its last one.
    network_body(model).graph.run(inputs);
  }
  return model.config();
}

}  // namespace lamina::detail
