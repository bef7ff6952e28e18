#pragma once

// Pictures that a source holds more than once.

#include "data/samples.h"

namespace lamina::detail {

/// Like `split_rows`, but the copies of a picture all go to one part, since a model knows the answer for a copy of what
/// it has trained on. `facts` are those of `items`.
std::vector<Part> split_pictures(const Samples& samples, const Ints& items, const RowFacts& facts,
                                 const SplitRule& rule, std::vector<std::string>& notes);

}  // namespace lamina::detail
