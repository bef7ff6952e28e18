#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Reads standard input if `x` names it: as `-`, as `-:KEY`, or as the path in a YAML map. It gives `x` with sources
/// that read that content in those places. `output` must not be the file that standard input comes from.
std::vector<std::string> with_piped_input(const Model& model, std::vector<std::string> x, const std::string& output);

}  // namespace lamina::detail
