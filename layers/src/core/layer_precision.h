#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// Whether `root`, or a layer in it, rounds to this format.
bool uses_precision(const Layer& root, Precision precision);

}  // namespace lamina::detail
