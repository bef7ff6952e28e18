#pragma once

// Warnings that are gathered while a run is prepared, so that ranks and trials can give them once.

#include <string>
#include <vector>

namespace lamina::detail {

using Advice = std::vector<std::string>;

/// In their order, since only the first rank shows warnings.
Advice advice_of_all_ranks(const Advice& own);

}  // namespace lamina::detail
