#pragma once

// Configs for people to read.

#include <lamina/graph/config.h>
#include <lamina/layers/network.h>

namespace lamina::detail {

/// A number that has been through a float32 variable gets its short spelling back, so that
/// 0.009999999776482582 is 0.01.
Config as_written(const Config& config);

/// A config's `model` section that makes this model, with every argument.
Config model_section(const Network& model);

}  // namespace lamina::detail
