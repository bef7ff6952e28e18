#pragma once

#include <lamina/graph/config.h>

namespace lamina::detail {

/// For people to read: a number that has been through a float32 variable gets its short spelling back, so that
/// 0.009999999776482582 is 0.01.
Config as_written(const Config& config);

}  // namespace lamina::detail
