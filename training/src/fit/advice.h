#pragma once

// Warnings about runs that Keras would start too, but that are almost surely a mistake.

#include <lamina/training/model.h>

namespace lamina::detail {

using Advice = std::vector<std::string>;

/// A cross-entropy that takes probabilities, straight after a layer that gives any numbers.
void advise_on_activations(const Model& model, const Location& where, Advice& advice);

/// NaN and infinities, and binary targets outside 0 to 1. `section` is the `{x, y}` that `data` was loaded from,
/// and `first_row` its place there.
void advise_on_values(const Model& model, const Data& data, const Config& section, Advice& advice,
                      int64_t first_row = 0);

/// In their order, since only the first rank shows warnings.
Advice advice_of_all_ranks(const Advice& own);

}  // namespace lamina::detail
