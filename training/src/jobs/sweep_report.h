#pragma once

#include <lamina/training/sweep.h>

namespace lamina::detail {

/// The best first. Ties keep their order, and trials with no score come last.
std::vector<Trial> ranked(std::vector<Trial> trials);

/// What `sweep_table` shows, with all digits.
std::string sweep_csv(const std::vector<Trial>& trials);

}  // namespace lamina::detail
