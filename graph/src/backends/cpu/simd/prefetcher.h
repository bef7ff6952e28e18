#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace lamina::cpu {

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
  void add(const float* array, int64_t first, int64_t floats, int64_t rows = 1, int64_t stride = 0) {
    if (array == nullptr || floats <= 0 || rows <= 0 || count_ == regions_.size()) return;
    const uintptr_t start = reinterpret_cast<uintptr_t>(array) + first * sizeof(float);
    if (floats == stride) floats *= std::exchange(rows, 1);
    regions_[count_++] = {start, static_cast<int64_t>((start % line + floats * sizeof(float) + line - 1) / line), rows,
                          stride * sizeof(float)};
  }

  void fetch(int64_t lines) {
    while (lines > 0 && (left_in_row_ > 0 || start_row())) {
      const int64_t now = lines < left_in_row_ ? lines : left_in_row_;
      uintptr_t next = next_;
      for (int64_t i = 0; i < now; ++i, next += line) {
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
  };

  bool start_row() {
    if (current_ == count_) return false;
    Region& region = regions_[current_];
    next_ = std::exchange(region.row, region.row + region.stride);
    left_in_row_ = region.row_lines;
    if (--region.rows == 0) ++current_;
    return true;
  }

  std::array<Region, 8> regions_;
  size_t count_ = 0, current_ = 0;
  uintptr_t next_ = 0;
  int64_t left_in_row_ = 0;
};

}  // namespace lamina::cpu
