#pragma once

#include <lamina/graph/error.h>
#include <lamina/graph/shape.h>

#include <algorithm>
#include <numeric>

namespace lamina::detail {

/// Counted from the front, and ascending. Refuses one that is out of range or repeated.
inline Ints sorted_axes(const Shape& shape, Ints axes) {
  for (int64_t& axis : axes) axis = shape.axis(axis);
  std::sort(axes.begin(), axes.end());
  const auto repeated = std::adjacent_find(axes.begin(), axes.end());
  if (repeated != axes.end()) refuse("it names axis {} of shape {} twice.", *repeated, shape);
  return axes;
}

/// The axes below `rank` that are not among `axes`.
inline Ints other_axes(int rank, const Ints& axes) {
  Ints others(rank);
  std::iota(others.begin(), others.end(), 0);
  for (const int64_t axis : axes) std::erase(others, axis);
  return others;
}

inline Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The order that undoes a transpose.
inline Ints inverse_order(const Ints& order) {
  Ints inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

/// The lengths of `shape` at these axes, and 1 at the others.
inline Shape only_along(Shape shape, const Ints& axes) {
  for (const int64_t axis : other_axes(shape.rank(), axes)) shape[axis] = 1;
  return shape;
}

}  // namespace lamina::detail
