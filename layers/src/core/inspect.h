#pragma once

// What saving and summaries need to know of layers.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// One layer's own variables, under its path in a Keras weights file.
struct LayerVariables {
  std::string path;
  Layer layer;
  Variables saved;
  /// Random and carried state, which Keras does not save.
  Variables unsaved;
};
/// `root` and all layers in it, each once.
std::vector<LayerVariables> variables_by_path(const Layer& root);

/// Gives the model, with its weights, that the arguments of a `Model` entry name.
using ModelLoader = std::function<Network(const Config& arguments)>;
/// `Network::from_config`, which alone refuses `Model` entries, since it reads no files.
Network network_from_config(const Config& config, const ModelLoader& load);
/// Applies the `output`, `name`, `lora` and `trainable` that stand beside a saved model's `file`.
Network adapted(const Network& saved, const Config& arguments);

/// `model.config()`, with the weightless calls added that make Keras 3 compute what lamina does.
Config config_for_keras(const Network& model);

/// One call in a network.
struct CallSummary {
  /// No layer for an op that was applied to the tensors directly.
  std::optional<Layer> layer;
  std::string name, class_name;
  std::vector<std::string> inputs;
  Specs outputs;
  /// The positions of the calls whose results it reads.
  std::vector<size_t> sources = {};
  /// Whether a result of it is one of the network's.
  bool is_output = false;
  /// The layer, if it is a network.
  std::optional<Network> nested = {};
};
/// The inputs, then the calls in their order.
std::vector<CallSummary> calls_of(const Network& network);

/// Keras's way: "BatchNormalization" is "batch_normalization", "ReLU" is "re_lu" and "Conv2D" is "conv2d".
std::string snake_case(std::string_view class_name);

}  // namespace lamina::detail
