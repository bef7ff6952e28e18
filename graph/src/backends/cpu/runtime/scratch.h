#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/runtime/threads.h"

namespace lamina::cpu {

/// The place of some equally long arrays in a kernel's scratch memory.
template <class Element>
struct ScratchArray {
  size_t offset = 0;
  /// The distance from one copy to the next, in elements.
  int64_t stride = 0;

  Element* in(std::byte* scratch, int64_t copy = 0) const {
    return reinterpret_cast<Element*>(scratch + offset) + copy * stride;
  }
};

/// Hands out scratch memory while a kernel is planned. Every array starts a cache line.
class ScratchLayout {
 public:
  template <class Element = float>
  ScratchArray<Element> add(int64_t elements, int64_t copies = 1) {
    const ScratchArray<Element> array{.offset = bytes_, .stride = round_up(elements, 64 / sizeof(Element))};
    bytes_ += array.stride * copies * sizeof(Element);
    return array;
  }
  /// An array for each worker. The processor's prefetchers run past an array's end, by up to its length on Zen 3, and
  /// would take lines from the next worker, which cost a quarter of the speed between cores that share no cache.
  template <class Element = float>
  ScratchArray<Element> add_private(int64_t elements, int workers) {
    constexpr int64_t least_gap = 4096 / sizeof(Element), most_gap = (1 << 20) / sizeof(Element);
    return add<Element>(elements + (workers > 1 && elements > 0 ? std::clamp(elements, least_gap, most_gap) : 0),
                        workers);
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace lamina::cpu
