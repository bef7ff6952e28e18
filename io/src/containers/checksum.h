#pragma once

#include <lamina/graph/tensor.h>

#include <cstdint>
#include <string_view>

namespace lamina::io {

/// CRC-32, as in zip and zlib. `before` is that of the bytes that come before these.
uint32_t checksum(std::string_view bytes, uint32_t before = 0);
/// The CRC-32 of the array's values in row-major order.
uint32_t checksum(const Tensor& array, uint32_t before = 0);

}  // namespace lamina::io
