#pragma once

// Rows, texts and pictures that a source holds more than once.

#include "data/samples.h"

namespace lamina::detail {

/// Like `split_rows`, but no copy of a training item validates, since the model would know its answer, and a table in
/// the order of its dates validates on its newest rows. `facts` are those of `items`.
std::vector<Part> split_samples(const Samples& samples, Ints items, RowFacts facts, const SplitRule& rule,
                                std::vector<std::string>& notes);

}  // namespace lamina::detail
