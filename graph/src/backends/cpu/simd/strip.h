#pragma once

#include <array>
#include <cstdint>

namespace lamina::cpu {

/// A two-dimensional piece of an elementwise op. Strides are in elements, and 0 where an input is broadcast.
struct Strip {
  static constexpr int max_arrays = 4;
  struct Array {
    void* data;
    int64_t row_stride, column_stride;

    template <class Element>
    Element* row(int64_t index) const {
      return static_cast<Element*>(data) + index * row_stride;
    }
  };

  int64_t rows, columns;
  /// The output, then the inputs.
  std::array<Array, max_arrays> arrays;
};

using StripFunction = void (*)(const Strip& strip);

}  // namespace lamina::cpu
