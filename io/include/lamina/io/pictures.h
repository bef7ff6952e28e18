#pragma once

#include <lamina/graph/tensor.h>

#include <string>

namespace lamina {

/// Writes an 8-bit PNG file. `pixels` is (height, width), or has a last axis for gray (1), gray and alpha (2), RGB (3)
/// or RGBA (4). Values are rounded, and clipped to 0 to 255; NaN is refused.
void save_png(const std::string& path, const Tensor& pixels);

}  // namespace lamina
