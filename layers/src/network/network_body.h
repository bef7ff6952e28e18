#pragma once

#include <lamina/layers/network.h>

#include "network/call_graph.h"

namespace lamina::detail {

inline bool is_network_class(const std::string& name) { return name == "Sequential" || name == "Functional"; }

struct NetworkBody : LayerBase {
  static constexpr bool is_model = true;

  bool is_sequential = false;
  /// A Sequential's layers without its Input, and where each was added.
  std::vector<std::pair<Layer, Location>> sequence;
  /// Empty until a Sequential knows its input.
  CallGraph graph;
  /// Where Keras has a dict of inputs or outputs, its keys. Else empty.
  std::vector<std::string> input_keys, output_keys;
  /// Every trace of the network reads it, and a change to its layers replaces it.
  TracedFlag is_current{true};

  void build_many(const Specs& inputs) override;
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    is_current.get();
    return graph.run(inputs);
  }
  Config arguments() const override;

  void connect(const Tensors& inputs, const Tensors& outputs, InputKeywords input_keywords = {});
  void set_layers(const std::vector<Layer>& layers);
  /// Calls a Sequential's layers, from `first` on, on `last_output`.
  void extend(const Tensors& inputs, Tensors last_output, size_t first);
};

/// The Network handle of a layer whose body is a NetworkBody.
struct NetworkHandle : Network {
  explicit NetworkHandle(const Layer& layer) : Network(layer) {}
};

/// The result is null for a layer that is no network.
inline const NetworkBody* as_network(const Layer& layer) { return dynamic_cast<const NetworkBody*>(&layer.body()); }
inline NetworkBody& network_body(const Layer& network) { return static_cast<NetworkBody&>(network.body()); }

/// A network without layers yet.
Layer make_network(bool is_sequential, const NetworkOptions& options);
/// Adds layers to a Sequential. The first may be an Input.
void append_layers(const Layer& sequential, const std::vector<std::pair<Layer, Location>>& layers);

/// Applies a config's `trainable`: a bool, or a map from patterns to bools.
void apply_trainable(const Layer& network, const Config& setting);

/// Names for the inputs and calls of a network, each its own: a layer's first call has the layer's name.
struct ResultNames {
  explicit ResultNames(const CallGraph& graph);
  /// "name", or "name:1" for a second result.
  std::string of(const Tensor& value) const;

  std::vector<std::string> inputs;
  std::unordered_map<const SymbolicGraphNode*, std::string> calls;

 private:
  std::unordered_map<const TensorState*, size_t> input_positions_;
};

}  // namespace lamina::detail
