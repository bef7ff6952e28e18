#pragma once

#include <limits>

#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/reduce.h"

namespace lamina::cpu {

/// A sum of arrays whose terms are made by separate tasks, then added in a fixed order.
class PartialSums {
 public:
  PartialSums() = default;
  PartialSums(int64_t slices, int64_t elements, ScratchLayout& layout)
      : slices_(slices), terms_(layout.add(elements, slices > 1 ? slices : 0)), chunks_(elements, slices / 2, 64) {}

  /// Where a slice writes its term. An only slice writes the total itself.
  float* term(std::byte* scratch, int64_t slice, float* total) const {
    return slices_ > 1 ? terms_.in(scratch, slice) : total;
  }

  /// Elements from `end` on are left alone.
  void add_up(std::byte* scratch, float* total, int64_t end = std::numeric_limits<int64_t>::max()) const {
    if (slices_ <= 1) return;
    chunks_.run([&](int64_t first, int64_t count) {
      if (first >= end) return;
      sum_each_column({terms_.in(scratch) + first, slices_, std::min(count, end - first), terms_.stride},
                      total + first);
    });
  }

 private:
  int64_t slices_ = 1;
  ScratchArray<float> terms_;
  Chunks chunks_;
};

}  // namespace lamina::cpu
