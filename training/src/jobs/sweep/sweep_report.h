#pragma once

#include <lamina/training/sweep.h>

namespace lamina::detail {

/// What `sweep_table` shows, with all digits.
std::string sweep_csv(const std::vector<Trial>& trials);

}  // namespace lamina::detail
