#pragma once

// From a config's `model` section to a model.

#include <lamina/training/model.h>

namespace lamina::detail {

/// Sets the config's `seed`, makes its `model`, and applies its `compile`.
Model model_of(const Config& config);

}  // namespace lamina::detail
