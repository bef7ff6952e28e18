#pragma once

#include <lamina/graph/shape.h>

#include <vector>

#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/strip.h"

namespace lamina::cpu {

/// Covers a shape with strips, for arrays that each have their own strides along it.
class Walk {
 public:
  struct Layout {
    Ints strides;
    int64_t element_bytes;
    /// The offset of the first element, in elements.
    int64_t offset = 0;
  };
  /// A dense array, as seen when it is broadcast to `rank` axes.
  static Layout dense(const Spec& spec, int rank);

  /// The output's layout comes first. `vector_cycles` is the cost of 16 elements.
  Walk(const Shape& shape, const std::vector<Layout>& layouts, int64_t vector_cycles);

  void run(StripFunction function, void* output, void* const* inputs) const;

 private:
  struct Axis {
    int64_t length;
    std::array<int64_t, Strip::max_arrays> strides;
  };
  void run_task(int64_t task, StripFunction function, void* output, void* const* inputs) const;

  int arrays_;
  std::array<int64_t, Strip::max_arrays> element_bytes_{}, offsets_{};
  /// The axes, innermost first, with neighbours merged where all arrays allow it. There are at least two.
  std::vector<Axis> axes_;
  /// A task takes a strip of this size from each of `sheets_per_task_` positions of the outer axes.
  int64_t strip_columns_, strip_rows_, sheets_per_task_;
  int64_t column_pieces_, row_pieces_, sheets_;
  Schedule schedule_;
};

}  // namespace lamina::cpu
