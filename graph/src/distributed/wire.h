#pragma once

// What travels between the ranks of one job. All run the same build, so it has no version.

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Without places and families.
std::string packed(const Config& config);
Config unpacked(std::string_view bytes);

/// Bit for bit. Masks are left out.
Config packed_tensors(const Tensors& tensors);
Tensors unpacked_tensors(const Config& config);

}  // namespace lamina::detail
