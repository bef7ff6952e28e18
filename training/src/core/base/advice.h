#pragma once

// Warnings that are gathered while a run is prepared, so that ranks and trials can give them once.

#include <lamina/graph/error.h>

#include <string>
#include <vector>

namespace lamina::detail {

using Advice = std::vector<std::string>;

/// The advice of all ranks in their order, since only the first rank shows warnings.
Advice advice_of_all_ranks(const Advice& own);

/// Runs `action`, and gives the advice that it gathers as warnings.
template <class Action>
auto with_warnings(Action action) {
  Advice advice;
  auto result = action(advice);
  for (const std::string& message : advice) warn(message);
  return result;
}

}  // namespace lamina::detail
