#pragma once

// The rules that hand matrix products and convolutions to NVIDIA's libraries, in the order in which they run.

#include "compiler/editor.h"

namespace lamina::cuda {

/// matmul(a, b) + bias in one call. In 16 bits the sum must be rounded next.
void multiply_with_bias(detail::GraphEditor& editor, const detail::Node& node);
/// cast(product(cast(a), cast(b))) -> product(a, b), where a, b and the result are 16-bit floats of one format
void multiply_halves(detail::GraphEditor& editor, const detail::Node& node);
void multiply_floats(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cuda
