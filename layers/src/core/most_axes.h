#pragma once

#include <cstddef>

namespace lamina::detail {

/// The most axes that an input or a reshaped value may have, without the batch axis. The time to trace an op grows
/// faster than its rank.
inline constexpr size_t most_axes = 32;

}  // namespace lamina::detail
