#pragma once

// From a config's `model` section to a model.

#include <lamina/training/model.h>

namespace lamina::detail {

/// Sets the config's `seed`, makes its `model`, and applies its `compile`. `check` may refuse the model before that.
Model model_of(const Config& config, const std::function<void(const Model&)>& check = {});

}  // namespace lamina::detail
