#pragma once

// Which values of a file go into which layer.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include <set>

#include "core/base/restoration.h"

namespace lamina::detail {

enum class Matching : uint8_t {
  by_position,
  by_name,
  /// The model was made from this file: names decide where it has them, and nothing may be missing.
  own_file,
};

/// Which layers were frozen when Keras 2 saved a file.
enum class Freezing : uint8_t { as_now, none, not_known };
/// For a model that was not made from the file.
Freezing freezing_in(const io::ModelFile& file);

/// What a file gives a model.
struct LoadedLayers {
  /// A line for each layer that is left out.
  std::vector<std::string> left_out = {};
  std::set<const VariableState*> variables = {};
  /// Where a file in Keras 3's layout has the layers, by their bodies.
  std::map<const LayerBase*, std::string> paths = {};
  /// No layer's weights in such a file stay unused.
  bool uses_whole_file = false;

  /// Whether it gets any weight.
  bool has(const Layer& layer) const;
};

/// Adds the layers' assignments.
LoadedLayers add_layer_weights(Restoration& restoration, const Layer& model, const io::ModelFile& file,
                               Matching matching, bool skip_mismatch, Freezing freezing = Freezing::as_now);

/// For a model that was just made from the file's architecture: quantizes the layers that the file has in int8.
void quantize_as_saved(const Layer& model, const io::ModelFile& file);

/// Whether a file in Keras 2's layout has weights for layers of just the model's names.
bool has_same_layer_names(const Layer& model, const io::ModelFile& file);

/// The variables of `layer` in the order in which Keras 2 saved `saved`. Refuses an order that cannot be told.
Variables in_legacy_order(const Layer& layer, const io::LegacyLayer& saved, Freezing freezing);
/// The trainable weights of a model that was made from a file of Keras 2, in the order of that optimizer's slots.
Variables keras2_trainable_weights(const Model& model, const io::ModelFile& file);

/// The name of a layer's random or carried state among a checkpoint's arrays.
inline std::string unsaved_key(const std::string& path, size_t index) {
  return format_text("{}/state/{}", path, index);
}

}  // namespace lamina::detail
