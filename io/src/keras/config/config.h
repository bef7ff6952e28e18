#pragma once

// Keras 3's config.json, to and from the form that docs/reference/files.md describes. No class is known here but the
// two kinds of model and InputLayer: all other arguments pass through. calls.h knows how each class is called.

#include <lamina/graph/config.h>

#include <algorithm>
#include <string>
#include <vector>

#include "keras/config/layer_classes.h"
#include "text/ascii.h"

namespace lamina::io {

struct ModelConfig {
  Config architecture = {};
  Config compile = {};
};
/// All of the result is located where `json` is.
ModelConfig from_keras_config(const Config& json, LayerClasses classes);

struct KerasConfig {
  Config json = {};
  /// Names of the layers with a call that fixes `training`, which Keras 3 does not honour.
  std::vector<std::string> fixed_mode_layers = {};
};
KerasConfig to_keras_config(const Config& architecture, const Config& compile, LayerClasses classes);

// Keys that lamina adds where Keras looks for none.

/// In a node, or in a Sequential's layer: a `training` that holds.
inline constexpr const char* call_mark = "lamina_call";
/// In a layer that several models share: Keras's index of the first node that belongs to this model.
inline constexpr const char* first_node_mark = "lamina_first_node";
/// In an Identity whose inputs are added to the loss.
inline constexpr const char* adds_to_loss_mark = "lamina_adds_to_loss";
/// In a merging layer that joins masks as Keras 2 does.
inline constexpr const char* keras2_masks_mark = "lamina_keras2_masks";
/// In a recurrent layer that, as in Keras 3, skips no masked step when it is given states.
inline constexpr const char* keras3_masks_mark = "lamina_keras3_masks";
/// In a MultiHeadAttention that leaves the masks on its inputs, and in a recurrent layer that heeds them beside an
/// `initial_state`. Keras 3's do neither.
inline constexpr const char* keeps_masks_mark = "lamina_keeps_masks";

/// The key's value, or null.
inline const Config& optional_at(const Config& map, std::string_view key) {
  static const Config absent;
  const Config* value = map.find(key);
  return value != nullptr ? *value : absent;
}

inline std::vector<std::string> sorted_keys(const Config& map) {
  std::vector<std::string> keys = map.keys();
  std::sort(keys.begin(), keys.end());
  return keys;
}

/// A list or map with `change` applied to each of its values. Anything else stays as it is.
template <class Change>
Config with_each(const Config& json, const Change& change) {
  if (!json.is_list() && !json.is_map()) return json;
  Config result = json.is_list() ? Config::list() : Config::map();
  if (json.is_list()) {
    for (const Config& item : json.items()) result.push_back(change(item));
  } else {
    for (const std::string& key : json.keys()) result.set(key, change(json.at(key)));
  }
  return result;
}

/// Whether a layer of this class and with these arguments makes a mask.
inline bool makes_mask(const LayerClass& traits, const Config& arguments) {
  return traits.makes_mask || optional_at(arguments, "mask_zero") == Config(true);
}

/// One item alone, as Keras writes a model's only input or output.
inline Config one_or_list(std::vector<Config> items) {
  return items.size() == 1 ? std::move(items.front()) : Config::list(std::move(items));
}

/// An object as Keras 3 writes it.
inline Config keras_object(Config module, const std::string& class_name, Config arguments,
                           Config registered_name = {}) {
  Config json = Config::map({{"module", std::move(module)}, {"class_name", class_name}});
  json.set("config", std::move(arguments));
  json.set("registered_name", std::move(registered_name));
  return json;
}

/// `{class_name, config}`: how Keras writes an object.
inline bool is_envelope(const Config& json) {
  return json.is_map() && optional_at(json, "class_name").is_text() && json.find("config") != nullptr;
}

inline const std::string& class_of(const Config& envelope) { return envelope.at("class_name").as_text(); }

inline const std::string& name_of(const Config& layer) {
  const Config* name = layer.find("name");
  return (name != nullptr ? *name : layer.at("config").at("name")).as_text();
}

/// One of a layer's `inbound_nodes`.
inline Config node_of(std::vector<Config> arguments, Config keywords) {
  return Config::map({{"args", Config::list(std::move(arguments))}, {"kwargs", std::move(keywords)}});
}

/// A tuple as the list that it holds.
inline const Config& untupled(const Config& json) {
  return is_envelope(json) && class_of(json) == "__tuple__" ? json.at("config").at("value") : json;
}

/// Keras's op `Add` is `ops.Add` in an entry, which tells it from the layer.
inline constexpr std::string_view op_prefix = "ops.";
inline bool is_op_class(std::string_view name) { return name.starts_with(op_prefix); }

inline bool is_model_class(std::string_view name) { return name == "Sequential" || name == "Functional"; }

}  // namespace lamina::io
