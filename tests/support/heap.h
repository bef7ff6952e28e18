#pragma once

#include <cstddef>

namespace lamina::test {

/// The bytes that the process has allocated and not freed, by any library and thread.
size_t heap_bytes_in_use();
/// Whether a sanitizer has replaced malloc. A macro could not tell, since the tests' own code is not instrumented.
bool is_sanitized();

}  // namespace lamina::test
