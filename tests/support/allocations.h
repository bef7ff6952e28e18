#pragma once

#include <cstddef>

namespace lamina::test {

/// How often `operator new` has been called, on any thread. Each of lamina's buffers counts too, by its owner.
size_t allocation_count();

}  // namespace lamina::test
