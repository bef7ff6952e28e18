#pragma once

// How the keys that a user gives join those that lamina has chosen.

#include <lamina/graph/config.h>

namespace lamina::detail {

/// It is also true after `--set model.layers.1.Dense.units=64`, which changes the chosen model.
bool lacks_model(const Config& config);
/// A chosen config must train to the same numbers again, so it has a seed even if the user gave none.
int64_t seed_of(const Config& given);
/// The whole config, from what `chosen_parts` gave. What the user gives wins, and keeps its place for errors.
Config completed_with(const Config& parts, const Config& given);

}  // namespace lamina::detail
