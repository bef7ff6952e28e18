#pragma once

#include <lamina/graph/config.h>

namespace lamina::io {

/// Deeper lists and maps are refused, which bounds every recursion over a Config that came from a file.
inline constexpr size_t deepest_nesting = 200;

/// A copy in which every value is located at `where`.
Config placed(const Config& config, const Location& where);

}  // namespace lamina::io
