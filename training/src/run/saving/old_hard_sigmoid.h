#pragma once

// Keras 3 lacks Keras 2's hard sigmoid, but its own gives the same for 1.2 times the input. So a model with the old one
// becomes one with the new one and larger weights.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// What `build` makes of the architecture, with the new activation wherever weights can make up for that.
Model with_new_hard_sigmoid(const Config& architecture, const std::function<Network(const Config&)>& build);

bool is_run_with_old_hard_sigmoid(const io::ModelFile& file);

/// Scales the weights in `restoration` where the model has the one activation and `file` had the other.
void match_hard_sigmoid(Restoration& restoration, const Model& model, const io::ModelFile& file);

/// For a model that still has the old activation: makes the change in the architecture and the weights of `file`, which
/// holds `model`, or refuses a layer in which no weight can make it.
void replace_old_hard_sigmoid(const Layer& model, io::ModelFile& file);
/// The same, where it can be done, for a file without an architecture. That file then says which of the two it is for.
void settle_hard_sigmoid(const Layer& model, io::ModelFile& file);

}  // namespace lamina::detail
