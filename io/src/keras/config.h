#pragma once

// Keras 3's config.json, to and from the form that docs/files.md describes. No class is known here but the two kinds
// of model and InputLayer: all other arguments pass through.

#include <lamina/graph/config.h>

#include <string>
#include <vector>

namespace lamina::io {

struct ModelConfig {
  Config architecture = {};
  Config compile = {};
};
/// All of the result is located where `json` is.
ModelConfig from_keras_config(const Config& json);

struct KerasConfig {
  Config json = {};
  /// Names of the layers with a call that fixes `training`, which Keras 3 does not honour.
  std::vector<std::string> fixed_mode_layers = {};
};
KerasConfig to_keras_config(const Config& architecture, const Config& compile);

// Keys that lamina adds where Keras looks for none.

/// In a node, or in a Sequential's layer: the call's keywords, all of which hold.
inline constexpr const char* call_mark = "lamina_call";
/// In a layer that several models share: Keras's index of the first node that belongs to this model.
inline constexpr const char* first_node_mark = "lamina_first_node";

/// The key's value, or null.
inline const Config& optional_at(const Config& map, std::string_view key) {
  static const Config absent;
  const Config* value = map.find(key);
  return value != nullptr ? *value : absent;
}

inline bool is_model_class(std::string_view name) { return name == "Sequential" || name == "Functional"; }

}  // namespace lamina::io
