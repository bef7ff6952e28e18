#include "compiler/arena_allocator.h"

#include <algorithm>

#include "base/whole_numbers.h"
#include "ir/storage.h"

namespace lamina::detail {
namespace {

size_t padded(size_t bytes) { return round_up(std::max<int64_t>(static_cast<int64_t>(bytes), 1), alignment); }

}  // namespace

size_t ArenaAllocator::allocate(size_t bytes) {
  bytes = padded(bytes);
  if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
    const auto [gap_bytes, offset] = *fit;
    remove_gap(offset, gap_bytes);
    if (gap_bytes > bytes) add_gap(offset + bytes, gap_bytes - bytes);
    return offset;
  }
  size_t offset = size_;
  if (!gaps_by_offset_.empty()) {
    const auto [last_offset, last_bytes] = *gaps_by_offset_.rbegin();
    if (last_offset + last_bytes == size_) {
      remove_gap(last_offset, last_bytes);
      offset = last_offset;
    }
  }
  size_ = offset + bytes;
  return offset;
}

void ArenaAllocator::release(size_t offset, size_t bytes) {
  bytes = padded(bytes);
  if (const auto after = gaps_by_offset_.find(offset + bytes); after != gaps_by_offset_.end()) {
    bytes += after->second;
    remove_gap(after->first, after->second);
  }
  if (auto before = gaps_by_offset_.lower_bound(offset); before != gaps_by_offset_.begin()) {
    const auto [before_offset, before_bytes] = *--before;
    if (before_offset + before_bytes == offset) {
      remove_gap(before_offset, before_bytes);
      offset = before_offset;
      bytes += before_bytes;
    }
  }
  add_gap(offset, bytes);
}

void ArenaAllocator::add_gap(size_t offset, size_t bytes) {
  gaps_by_offset_[offset] = bytes;
  gaps_by_size_.emplace(bytes, offset);
}

void ArenaAllocator::remove_gap(size_t offset, size_t bytes) {
  gaps_by_offset_.erase(offset);
  gaps_by_size_.erase({bytes, offset});
}

}  // namespace lamina::detail
