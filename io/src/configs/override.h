#pragma once

#include <lamina/graph/config.h>

namespace lamina::io {

/// Applies `a.b.c=VALUE`, where VALUE is YAML. A number picks a list's item, a missing key is added, and a bare `Name`
/// on the way becomes `{Name: {…}}`. All that it adds is located at the file "`flag` a.b.c=VALUE", line 0.
void apply_override(Config& config, const std::string& assignment, const std::string& flag = "--set");

}  // namespace lamina::io
