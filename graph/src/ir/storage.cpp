#include "ir/storage.h"

#include <lamina/graph/error.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "base/quotas.h"
#include "ir/device_tensor.h"
#include "ir/placeholders.h"
#include "ir/tensor_state.h"

namespace lamina::detail {
namespace {

constexpr size_t huge_page_bytes = 2 << 20;

/// Linux grants more memory than there is, and kills the process that uses it.
bool fits_in_memory(size_t bytes) {
  // It looks once for so many bytes, and so wants room for them too.
  constexpr size_t interval = 8 << 20;
  thread_local size_t unchecked_bytes = 0;
  if ((unchecked_bytes += bytes) < interval) return true;
  unchecked_bytes = 0;
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0) return true;
  static const uint64_t limit = usable_memory_and_swap(uint64_t{machine.totalswap} * machine.mem_unit);
  uint64_t pages = 0, resident = 0, from_files = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident >> from_files;
  return bytes + interval + (resident - from_files) * sysconf(_SC_PAGESIZE) <= limit;
}

thread_local bool makes_placeholders = false;

struct Unmap {
  size_t bytes;
  void operator()(std::byte* memory) const { ::munmap(memory, bytes); }
};

}  // namespace

uint64_t next_serial() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Buffer allocate_buffer(size_t bytes) {
  void* memory = nullptr;
  const bool is_large = bytes >= 2 * huge_page_bytes;
  if (!fits_in_memory(bytes) ||
      posix_memalign(&memory, is_large ? huge_page_bytes : alignment, bytes == 0 ? 1 : bytes) != 0) {
    refuse("there is not enough memory for an array of {} MiB.", bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  // With small pages, a pass over a large array misses the TLB every 4 KiB. It is only advice, so failure is fine.
  if (is_large) madvise(memory, bytes - bytes % huge_page_bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), std::free};
}

Tensor tensor_over(Spec spec, Buffer buffer) {
  return Tensor(std::make_shared<TensorState>(TensorState{.spec = std::move(spec), .buffer = std::move(buffer)}));
}

const Buffer& buffer_of(const Tensor& tensor) {
  if (tensor.defined() && tensor.identity()->buffer != nullptr) return tensor.identity()->buffer;
  require(tensor.concrete(), "a symbolic tensor of {} has no values yet. Return it from the function to see them.",
          tensor.spec());
  if (device_values(tensor) != nullptr) return fetched_buffer(tensor);
  SparseOrigin& origin = *tensor.identity()->sparse;
  std::call_once(origin.is_built, [&] { origin.dense = origin.build(tensor); });
  return origin.dense;
}

Tensor allocate_tensor(Spec spec) {
  require(spec.shape.known(), "a tensor with values cannot have the shape {}.", spec.shape);
  Buffer buffer = allocate_buffer(spec.bytes());
  return tensor_over(std::move(spec), std::move(buffer));
}

Tensor placeholder(const Spec& spec) {
  const size_t bytes = spec.bytes();
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "there is not enough memory for an array of {} MiB.", bytes >> 20);
  return tensor_over(spec, Buffer(static_cast<std::byte*>(memory), Unmap{bytes}));
}

bool is_placeholder(const Tensor& tensor) { return std::get_deleter<Unmap>(buffer_of(tensor)) != nullptr; }

PlaceholderScope::PlaceholderScope() : was_active_(std::exchange(makes_placeholders, true)) {}
PlaceholderScope::~PlaceholderScope() { makes_placeholders = was_active_; }

bool PlaceholderScope::applies_to(const Spec& spec) {
  return makes_placeholders && spec.shape.known() && spec.bytes() >= least_placeholder_bytes;
}

}  // namespace lamina::detail
