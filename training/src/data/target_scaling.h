#pragma once

// A regression learns its target in standard deviations, and a last layer gives the target's own unit.

#include "core/base/advice.h"
#include "data/samples.h"

namespace lamina::detail {

/// Scales each output that ends in a new, linear Dense under a loss of distances, or was scaled for another target.
/// `targets` are the training rows', one for each of the encoding's.
void standardize_targets(const Model& model, const Encoding& encoding, const Tensors& targets, Advice& advice);

/// A weights file has no layers, so the encoding carries their scales: from the model, and to the one that loads it.
void copy_target_scales(const Model& from, Encoding& to);
void copy_target_scales(const Encoding& from, const Model& to);

}  // namespace lamina::detail
