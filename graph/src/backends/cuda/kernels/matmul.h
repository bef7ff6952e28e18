#pragma once

#include "elementwise.h"
#include "loop.h"

/// The plain product, for where cuBLASLt is turned off or declines.
template <class Shapes>
struct MatMul : WritesTo<Shapes, 2> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T compute(Pointers p, Index i) {
    constexpr Index rows = Shapes::rows, columns = Shapes::columns, depth = Shapes::depth;
    const Index matrix = i / (rows * columns), row = i / columns % rows, column = i % columns;
    const T *a = at<T>(p, 0) + matrix * (rows * depth), *b = at<T>(p, 1) + matrix * (depth * columns);
    T sum = 0;
    for (Index k = 0; k < depth; ++k) {
      sum = op::multiply_add(a[Shapes::transpose_a ? k * rows + row : row * depth + k],
                             b[Shapes::transpose_b ? column * depth + k : k * columns + column], sum);
    }
    return sum;
  }
};
