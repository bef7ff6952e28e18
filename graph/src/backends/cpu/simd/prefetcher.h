#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace lamina::cpu {

/// Takes a line out of other cores' caches. After a plain prefetch a store would still wait for that, which measured
/// 10 to 17 ns a line between the dies of an AMD processor. The place may lie outside the array.
inline void prefetch_for_writing(uintptr_t address) {
#if defined(__x86_64__)
  // Highway's targets do not let the compiler use this instruction. Processors without it do nothing.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);  // NOLINT(performance-no-int-to-ptr)
#endif
}
inline void prefetch_for_writing(const float* array, int64_t index) {
  prefetch_for_writing(reinterpret_cast<uintptr_t>(array) + index * sizeof(float));
}

/// Memory that a task will need next. Matrix products fetch a few lines of it for each tile, so that the wait for
/// memory hides behind their arithmetic.
class Prefetcher {
 public:
  /// Forgets what has not been fetched.
  void clear() {
    count_ = current_ = 0;
    left_in_row_ = 0;
  }

  /// Adds rows of floats, which may reach past their array: a prefetch does no harm anywhere. A null array is left out.
  void add(const float* array, int64_t first, int64_t floats, int64_t rows = 1, int64_t stride = 0,
           bool is_written = false) {
    if (array == nullptr || floats <= 0 || rows <= 0 || count_ == regions_.size()) return;
    const uintptr_t start = reinterpret_cast<uintptr_t>(array) + first * sizeof(float);
    if (floats == stride) floats *= std::exchange(rows, 1);
    regions_[count_++] = {start, static_cast<int64_t>((start % line + floats * sizeof(float) + line - 1) / line), rows,
                          stride * sizeof(float), is_written};
  }

  void fetch(int64_t lines) {
    while (lines > 0 && (left_in_row_ > 0 || start_row())) {
      const int64_t now = lines < left_in_row_ ? lines : left_in_row_;
      uintptr_t next = next_;
      if (is_written_) {
        for (int64_t i = 0; i < now; ++i, next += line) prefetch_for_writing(next);
      } else {
        for (int64_t i = 0; i < now; ++i, next += line)
          __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      }
      next_ = next;
      left_in_row_ -= now;
      lines -= now;
    }
  }

 private:
  static constexpr uintptr_t line = 64;
  struct Region {
    uintptr_t row;
    int64_t row_lines, rows;
    uintptr_t stride;
    bool is_written;
  };

  bool start_row() {
    if (current_ == count_) return false;
    Region& region = regions_[current_];
    next_ = std::exchange(region.row, region.row + region.stride);
    left_in_row_ = region.row_lines;
    is_written_ = region.is_written;
    if (--region.rows == 0) ++current_;
    return true;
  }

  std::array<Region, 8> regions_;
  size_t count_ = 0, current_ = 0;
  uintptr_t next_ = 0;
  int64_t left_in_row_ = 0;
  bool is_written_ = false;
};

}  // namespace lamina::cpu
