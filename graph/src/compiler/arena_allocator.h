#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace lamina::detail {

/// Hands out aligned offsets in an arena that does not exist yet, and so finds out how large it must be.
class ArenaAllocator {
 public:
  /// Gives the offset of the smallest gap that fits, or else grows the arena at its end.
  size_t allocate(size_t bytes);
  void release(size_t offset, size_t bytes);
  size_t size() const { return size_; }

 private:
  void add_gap(size_t offset, size_t bytes);
  void remove_gap(size_t offset, size_t bytes);

  size_t size_ = 0;
  std::map<size_t, size_t> gaps_by_offset_;
  std::set<std::pair<size_t, size_t>> gaps_by_size_;
};

}  // namespace lamina::detail
