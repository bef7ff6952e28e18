#pragma once

// From a config's `model` section to a model, and back.

#include <lamina/training/model.h>

namespace lamina::detail {

/// Sets the config's `seed`, makes its `model`, and applies its `compile`.
Model model_of(const Config& config);

/// A config's `model` section that makes this model, with every argument.
Config model_section(const Network& model);

}  // namespace lamina::detail
