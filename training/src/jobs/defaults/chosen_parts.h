#pragma once

#include "jobs/defaults/choice.h"

namespace lamina::detail {

/// All that lamina chooses for a problem that has only what the config says: a map with the members of a Choice. A
/// run's checkpoint keeps it. `loss` is as for `look_at_data`.
Config chosen_parts(Problem problem, const std::optional<Loss>& loss);

}  // namespace lamina::detail
