#pragma once

#include <cstdint>

namespace lamina::detail {

/// A graph has no other way to fail than by an index out of range. This one says that a lookup did not find a value.
/// It is not the largest int32, at which conversions saturate.
inline constexpr int32_t not_found_index = INT32_MAX - 1;

}  // namespace lamina::detail
