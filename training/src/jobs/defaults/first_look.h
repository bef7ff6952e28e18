#pragma once

#include "jobs/defaults/choice.h"

namespace lamina::detail {

/// Completes a problem that has only what the config says, with what its data shows. `loss` is the user's own, if there
/// is one for all outputs: it tells whether numbers are classes.
void look_at_data(Problem& problem, const std::optional<Loss>& loss);

}  // namespace lamina::detail
