#pragma once

// The season of a series, and the window that suits it. `series` has the target's training values, with NaN for gaps.

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// The numbers of rows after which the series tend to repeat, shortest first: those of the calendar, such as 24 and 168
/// for hours, or else the one that the values show, if any.
Ints seasons_of(const std::vector<std::vector<float>>& series, const Encoding& encoding);

/// For a `window` without a `length`.
int window_length_for(const std::vector<std::vector<float>>& series, const Encoding& encoding);

}  // namespace lamina::detail
