#pragma once

#include <lamina/training/dataset.h>
#include <lamina/training/model.h>

namespace lamina::detail {

/// Reads `augment`, and refuses a layer that is none of augmentation.
std::vector<Layer> augmentation_in(const Config& list);
void require_augmentation(const std::vector<Layer>& layers);

/// A checked dataset whose pictures go through the layers in training steps, together with their targets. Each draw
/// follows from the batch's seed alone.
Dataset augmented(const Dataset& dataset, const std::vector<Layer>& layers, const Model& model);

}  // namespace lamina::detail
