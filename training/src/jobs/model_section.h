#pragma once

#include <lamina/layers/network.h>

namespace lamina::detail {

/// A config's `model` section that makes this model, with every argument.
Config model_section(const Network& model);

}  // namespace lamina::detail
