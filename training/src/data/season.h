#pragma once

// The season of a series, and the window that suits it. `series` has the target's training values, with NaN for gaps.

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// The numbers of rows after which the series tend to repeat, shortest first: those of the calendar, such as 24 and 168
/// for hours, or else the one that the values show, if any.
Ints seasons_of(const std::vector<std::vector<float>>& series, const Encoding& encoding);

/// How sure it is, from 0 to 1, that the changes from row to row have a drift, or follow from earlier
/// ones. At 0 the series may well be random walks, for which nothing beats the last value.
double evidence_of_pattern(const std::vector<std::vector<float>>& series, const Encoding& encoding);

/// The median number of rows of the series that have more than `too_few`, or else `too_few`.
int64_t median_rows(const std::vector<std::vector<float>>& series, int64_t too_few);

/// For a `window` without a `length`.
int window_length_for(const std::vector<std::vector<float>>& series, const Encoding& encoding);

}  // namespace lamina::detail
