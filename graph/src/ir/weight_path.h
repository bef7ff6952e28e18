#pragma once

#include <lamina/graph/variable.h>

namespace lamina::detail {

/// "attention/query/kernel": a weight's name, after those of the layers that it is in. Models are left out.
const std::string& weight_path(const Variable& weight);
void set_weight_path(const Variable& weight, std::string path);

}  // namespace lamina::detail
