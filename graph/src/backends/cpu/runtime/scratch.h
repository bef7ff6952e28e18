#pragma once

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
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace lamina::cpu
