#pragma once

// The formats that are a header and then one array's values.

#include <array>
#include <string>

#include "containers/elements.h"
#include "containers/input.h"

namespace lamina::io {

/// The first bytes, which tell the formats apart.
using Magic = std::array<unsigned char, 4>;

inline constexpr Magic npy_magic = {0x93, 'N', 'U', 'M'};
/// Reads what follows the magic.
ArrayLayout read_npy_header(ByteSource& source);
std::string npy_header(const Spec& spec);

bool is_idx(const Magic& magic);
ArrayLayout read_idx_header(const Magic& magic, ByteSource& source);

}  // namespace lamina::io
