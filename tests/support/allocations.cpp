#include "allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> count = 0;

template <class Result>
Result counted(Result result) noexcept {
  count.fetch_add(1, std::memory_order_relaxed);
  return result;
}

}  // namespace

size_t lamina::test::allocation_count() { return count; }

// The linker sends the program's calls of each function to its __wrap_, and those of __real_ to the function.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void* __real_aligned_alloc(size_t alignment, size_t bytes);
void* __real_calloc(size_t items, size_t bytes);
void* __real_malloc(size_t bytes);
int __real_posix_memalign(void** memory, size_t alignment, size_t bytes);
void* __real_realloc(void* memory, size_t bytes);

void* __wrap_aligned_alloc(size_t alignment, size_t bytes) { return counted(__real_aligned_alloc(alignment, bytes)); }
void* __wrap_calloc(size_t items, size_t bytes) { return counted(__real_calloc(items, bytes)); }
void* __wrap_malloc(size_t bytes) { return counted(__real_malloc(bytes)); }
int __wrap_posix_memalign(void** memory, size_t alignment, size_t bytes) {
  return counted(__real_posix_memalign(memory, alignment, bytes));
}
void* __wrap_realloc(void* memory, size_t bytes) { return counted(__real_realloc(memory, bytes)); }
}
// NOLINTEND(readability-identifier-naming)

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return __wrap_malloc(bytes == 0 ? 1 : bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  const auto unit = static_cast<size_t>(alignment);
  if (void* memory = __wrap_aligned_alloc(unit, (bytes / unit + 1) * unit)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
