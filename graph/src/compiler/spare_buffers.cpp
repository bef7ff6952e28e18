#include "compiler/spare_buffers.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

namespace lamina::detail {
namespace {

/// glibc starts to map blocks and to trim its heap at 128 KiB, which two smaller results may reach together.
constexpr size_t least_spare_bytes = 64 << 10;
/// About a last-level cache: a larger working set waits for memory anyway.
constexpr size_t most_spare_bytes = 32 << 20;

class SpareBuffers {
 public:
  /// Tensors may be freed after the statics, so this one is never destroyed.
  static SpareBuffers& shared() {
    static auto* const spares = new SpareBuffers;
    return *spares;
  }

  /// The newest buffer of this size. If there is none, it frees as much as the caller is about to allocate, so that
  /// spares never raise the peak of eager code.
  Buffer take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(spares_.rbegin(), spares_.rend(), bytes, &Spare::bytes);
    if (found == spares_.rend()) {
      shrink_to(bytes_ - std::min(bytes_, bytes));
      return nullptr;
    }
    Buffer buffer = std::move(found->buffer);
    spares_.erase(std::next(found).base());
    bytes_ -= bytes;
    return buffer;
  }

  uint64_t clearings() const { return clearings_; }

  /// `born` is `clearings()` at the buffer's allocation.
  void put(Buffer buffer, size_t bytes, uint64_t born) {
    const std::lock_guard lock(mutex_);
    if (born != clearings_) return;
    shrink_to(most_spare_bytes - bytes);
    spares_.push_back({std::move(buffer), bytes});
    bytes_ += bytes;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
    ++clearings_;
  }

 private:
  struct Spare {
    Buffer buffer;
    size_t bytes;
  };

  /// `put` runs in a destructor, where it must not allocate.
  SpareBuffers() { spares_.reserve(most_spare_bytes / least_spare_bytes); }

  void shrink_to(size_t limit) {
    auto kept = spares_.begin();
    for (; bytes_ > limit; ++kept) bytes_ -= kept->bytes;
    spares_.erase(spares_.begin(), kept);
  }

  std::mutex mutex_;
  /// The oldest comes first.
  std::vector<Spare> spares_;
  size_t bytes_ = 0;
  std::atomic<uint64_t> clearings_ = 0;
};

}  // namespace

Buffer reusable_buffer(size_t bytes) {
  if (bytes < least_spare_bytes) return allocate_buffer(bytes);
  Buffer buffer = SpareBuffers::shared().take(bytes);
  if (buffer == nullptr) buffer = allocate_buffer(bytes);
  if (bytes > most_spare_bytes) return buffer;
  std::byte* const memory = buffer.get();
  return {memory, [owner = std::move(buffer), bytes, born = SpareBuffers::shared().clearings()](std::byte*) mutable {
            SpareBuffers::shared().put(std::move(owner), bytes, born);
          }};
}

void release_spare_buffers() { SpareBuffers::shared().clear(); }

}  // namespace lamina::detail
