#pragma once

#include <lamina/graph/dtype.h>

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/prefetcher.h"
#include "base/whole_numbers.h"

namespace lamina::cpu {

/// A row-major matrix of float32, bfloat16, float16 or int8 values, which kernels read as float32.
struct StoredMatrix {
  const void* first;
  DType dtype;
  /// The distance between rows, in elements.
  int64_t stride;

  int64_t element_bytes() const { return dtype == DType::float32 ? 4 : dtype == DType::int8 ? 1 : 2; }
  /// The part from this element on.
  StoredMatrix at(int64_t row, int64_t column) const {
    return {static_cast<const std::byte*>(first) + (row * stride + column) * element_bytes(), dtype, stride};
  }
  /// Asks to prefetch its first rows and columns.
  void announce(int64_t rows, int64_t columns, Prefetcher& upcoming) const {
    const auto floats = [&](int64_t elements) { return divide_up(elements * element_bytes(), sizeof(float)); };
    upcoming.add(static_cast<const float*>(first), 0, floats(columns), rows, floats(stride));
  }
};

}  // namespace lamina::cpu
