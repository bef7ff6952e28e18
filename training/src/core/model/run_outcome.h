#pragma once

// A provenance's `outcome`.

#include <lamina/training/model.h>

namespace lamina::detail {

/// Its place in a file's `extra_state`.
inline constexpr auto outcome_key = "outcome";

/// Null takes the model's away.
void set_outcome(const Model& model, const Config& outcome);

}  // namespace lamina::detail
