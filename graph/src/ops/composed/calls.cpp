#include "ops/composed/calls.h"

#include <algorithm>

namespace lamina::prim {

Ints axes_or_all(const Shape& shape, const Ints& axes) {
  Ints all;
  for (int axis = 0; axes.empty() && axis < shape.rank(); ++axis) all.push_back(axis);
  for (const int64_t axis : axes) {
    require(std::ranges::count(all, shape.axis(axis)) == 0, "the axes {} name one axis of {} twice.", axes, shape);
    all.push_back(shape.axis(axis));
  }
  return all;
}

}  // namespace lamina::prim
