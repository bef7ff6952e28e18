#pragma once

// What a Config from a file may hold. docs/reference/limits.md states these.

#include <lamina/graph/config.h>

namespace lamina::io {

/// Deeper lists and maps are refused, which bounds every recursion over a Config that came from a file.
inline constexpr size_t deepest_nesting = 200;
/// A Config finds a key by going through them all. There is room for a weight for each class of ImageNet-21k.
inline constexpr size_t most_keys = 25'000;

inline void require_few_keys(const Config& map, const Location& where) {
  if (map.keys().size() > most_keys) refuse_at(where, "a map has more keys than the limit of {}.", most_keys);
}

}  // namespace lamina::io
