#pragma once

#include <cstddef>

namespace lamina::test {

/// The bytes that the process has allocated and not freed, by any library and thread.
size_t heap_bytes_in_use();

}  // namespace lamina::test
