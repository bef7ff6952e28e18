#pragma once

// Which values of a file go into which layer.

#include <lamina/io/detail/model_file.h>
#include <lamina/training/model.h>

#include "saving/restoration.h"

namespace lamina::detail {

enum class Matching : uint8_t {
  by_position,
  by_name,
  /// The model was made from this file: names decide where it has them, and nothing may be missing.
  own_file,
};

/// Adds the layers' assignments, and returns a line for each layer that is left out.
std::vector<std::string> add_layer_weights(Restoration& restoration, const Layer& model, const io::ModelFile& file,
                                           Matching matching, bool skip_mismatch);

/// The variables of `layer` in the order in which Keras 2 saved `saved`.
Variables in_legacy_order(const Layer& layer, const io::LegacyLayer& saved);

/// The name of a layer's random or carried state among a checkpoint's arrays.
inline std::string unsaved_key(const std::string& path, size_t index) {
  return format_text("{}/state/{}", path, index);
}

inline bool is_network(const Layer& layer) {
  return layer.class_name() == "Sequential" || layer.class_name() == "Functional";
}

}  // namespace lamina::detail
