#pragma once

// How kernels refuse an index or a label, including those that `as_indices` could not convert.

#include "ops/arrange.h"
#include "ops/softmax.h"

namespace lamina::prim {

/// What `as_indices` makes of a value that is no int32. It is not the least int32, at which conversions saturate.
inline constexpr int32_t unconvertible_index = INT32_MIN + 1;

inline void check_index(int64_t index, int64_t rows) {
  if (index == unconvertible_index) refuse("an index is not a whole number, or is far out of range.");
  check_row(index, rows);
}

inline void check_class(int64_t label, int64_t classes, int64_t row) {
  if (label == unconvertible_index) refuse("the label in row {} is not a whole number from 0 to {}.", row, classes - 1);
  check_label(label, classes, row);
}

}  // namespace lamina::prim
