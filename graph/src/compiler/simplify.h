#pragma once

#include <span>

#include "compiler/editor.h"

namespace lamina::detail {

/// Rules that save work on every backend.
std::span<const RewriteRule> simplification_rules();

}  // namespace lamina::detail
