#pragma once

// One of Keras's `inbound_nodes`, to and from the `inputs`, `call` and `by_keyword` of an entry.

#include <lamina/graph/config.h>

#include <functional>

#include "keras/config/layer_classes.h"

namespace lamina::io {

/// The `keras_history` of each tensor in the node.
std::vector<const Config*> histories_in(const Config& node);

/// Adds the node's call to `entry`, the arguments of a layer or op of this class. `name_of` takes a `keras_history`.
/// A Sequential's layer counts as a node without inputs.
void read_call(const Config& node, const std::string& class_name, const LayerClass& traits, const std::string& layer,
               const std::function<std::string(const Config&)>& name_of, Config& entry);

/// `layer` is the called layer's JSON. `history_of` takes the name of a result.
Config write_call(const Config& entry, const std::string& class_name, const LayerClass& traits, const Config& layer,
                  const std::function<Config(const std::string&)>& history_of);

/// What Keras builds a layer of this class from; null if it needs nothing.
Config build_config(const Config& entry, const std::string& class_name, const LayerClass& traits);

/// An op's arguments that Keras passes to its call, not to its constructor.
std::vector<std::string> call_arguments_of_op(const std::string& class_name);

}  // namespace lamina::io
