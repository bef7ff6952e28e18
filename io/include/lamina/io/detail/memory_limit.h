#pragma once

#include <cstdint>

namespace lamina::io {

/// The least of the machine's memory, the container's limit and the process's own limits, in bytes.
uint64_t memory_limit();

}  // namespace lamina::io
