#include "backends/reference/reference.h"

namespace lamina::reference {

Walk Walk::through(const Shape& shape) {
  Walk walk{.lengths = {shape.begin(), shape.end()}, .strides = Ints(shape.size(), 1)};
  for (int axis = shape.rank() - 1; axis > 0; --axis) walk.strides[axis - 1] = walk.strides[axis] * shape[axis];
  return walk;
}

Walk Walk::broadcast(const Shape& from, const Shape& to) {
  Shape padded = from;
  padded.insert(padded.begin(), to.size() - from.size(), 1);
  Walk walk = through(padded);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (padded[axis] == 1) walk.strides[axis] = 0;
    walk.lengths[axis] = to[axis];
  }
  return walk;
}

int64_t Walk::count() const { return Shape(lengths.begin(), lengths.end()).elements(); }

int64_t Walk::operator()(int64_t position) const {
  int64_t offset = start;
  for (size_t axis = lengths.size(); axis-- > 0; position /= lengths[axis])
    offset += position % lengths[axis] * strides[axis];
  return offset;
}

}  // namespace lamina::reference
