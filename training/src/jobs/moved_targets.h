#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Refuses a model that moves its pictures at random ahead of an output with a target for each pixel: the targets would
/// stay where they are, so training would learn to blur.
void require_unmoved_targets(const Model& model);

}  // namespace lamina::detail
