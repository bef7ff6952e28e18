#include "ops/window.h"

#include <algorithm>

namespace lamina::prim {
namespace {

int64_t output_length(const Window& window, size_t axis, int64_t input) {
  const int64_t positions = window.same ? input : input + window.given_padding(axis) - window.extent(axis) + 1;
  return positions <= 0 ? 0 : 1 + (positions - 1) / window.strides[axis];
}

}  // namespace

void Window::check_rank(const Shape& input, std::string_view op) const {
  require(input.size() == sizes.size() + 2 && strides.size() == sizes.size() && dilations.size() == sizes.size(),
          "{} over {} axes needs an input of rank {}, got shape {}.", op, sizes.size(), sizes.size() + 2, input);
  require(padding.empty() || (!same && padding.size() == 2 * sizes.size()),
          "{} needs either 'same' or two paddings for each axis, got [{}].", op, padding);
}

Shape Window::output_shape(const Shape& input, Dim channels, std::string_view op) const {
  check_rank(input, op);
  Shape shape = {input[0]};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim length = input[axis + 1];
    shape.push_back(length.known() ? Dim(output_length(*this, axis, length)) : unknown);
    require(shape.back() != 0, "{}'s window spans {} along axis {}, which is more than the input {} has.", op,
            extent(axis), axis + 1, input);
  }
  shape.push_back(channels);
  return shape;
}

std::vector<WindowAxis> Window::axes(const Shape& input) const {
  std::vector<WindowAxis> result;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t length = input[axis + 1], output = output_length(*this, axis, length);
    const int64_t needed = std::max<int64_t>(0, (output - 1) * strides[axis] + extent(axis) - length);
    result.push_back({length, output, sizes[axis], strides[axis], dilations[axis],
                      padding.empty() ? needed / 2 : padding[2 * axis]});
  }
  return result;
}

Ints for_each_axis(const Ints& values, int rank, std::string_view what) {
  require(rank > 0, "{} needs an input of shape (batch, space…, channels).", what);
  require(values.size() == 1 || static_cast<int>(values.size()) == rank, "{} needs 1 or {} numbers, got {}.", what,
          rank, values.size());
  for (const int64_t value : values)
    require(value > 0 && value <= INT32_MAX, "{} must be positive and below 2^31, got {}.", what, values);
  return values.size() == 1 ? Ints(rank, values[0]) : values;
}

}  // namespace lamina::prim
