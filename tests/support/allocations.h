#pragma once

#include <cstddef>

namespace lamina::test {

/// How often memory has been asked for, on any thread: by any code from `operator new`, and by lamina and the tests
/// from `malloc`, `posix_memalign` and their kin.
size_t allocation_count();

}  // namespace lamina::test
