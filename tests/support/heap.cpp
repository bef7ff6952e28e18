#include "heap.h"

#include <malloc.h>

#include <array>
#include <cstdlib>

// Defined where a sanitizer has replaced malloc.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace lamina::test {
namespace {

/// glibc counts the freed blocks in a thread's cache, up to 7 of each size up to 1,032 bytes, as in use.
void fill_thread_cache() {
  for (size_t size = 24; size <= 1032; size += 16) {
    std::array<void* volatile, 32> blocks = {};
    for (void* volatile& block : blocks) block = std::malloc(size);
    for (void* block : blocks) std::free(block);
  }
}

}  // namespace

bool is_sanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

size_t heap_bytes_in_use() {
  if (is_sanitized()) return __sanitizer_get_current_allocated_bytes();
  fill_thread_cache();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace lamina::test
