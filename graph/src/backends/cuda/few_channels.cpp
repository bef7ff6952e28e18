#include "backends/cuda/few_channels.h"

#include <lamina/graph/ops.h>

#include "base/whole_numbers.h"
#include "ops/arrange.h"

namespace lamina::cuda {
namespace {

constexpr int64_t most_folded_channels = 4, most_folded_taps = 16;
// Below this many results, one more kernel costs more than it saves.
constexpr int64_t least_folded_results = 1 << 18;

/// `x` with zeros around it on one axis.
Tensor between_zeros(const Tensor& x, int axis, int64_t before, int64_t length) {
  Shape shape = x.shape();
  const int64_t own = shape[axis];
  if (length == own) return x;
  shape[axis] = length;
  return record(prim::Unslice{{axis, before, before + own}, shape}, {x});
}

}  // namespace

std::optional<FoldedTaps> FoldedTaps::of(const Convolution& given, DType dtype) {
  const int64_t channels = given.x.back(), taps = given.window.sizes.back();
  if (given.direction == Convolution::Direction::input_grad || channels != given.group_channels() ||
      channels > most_folded_channels || taps == 1 || taps > most_folded_taps ||
      given.y.elements() < least_folded_results)
    return {};
  return FoldedTaps(given, round_up(taps * channels, dtype == DType::float32 ? 4 : 8));
}

FoldedTaps::FoldedTaps(const Convolution& given, int64_t channels) : given_(given), folded_(given) {
  prim::Window& window = folded_.window;
  window.sizes.back() = window.strides.back() = window.dilations.back() = 1;
  if (!window.padding.empty()) window.padding.end()[-2] = window.padding.back() = 0;
  folded_.x.end()[-2] = given.y.end()[-2];
  folded_.kernel.end()[-3] = 1;
  folded_.x.back() = folded_.kernel.end()[-2] = channels;
}

Shape FoldedTaps::unpadded_kernel() const {
  Shape shape = folded_.kernel;
  shape.end()[-2] = given_.window.sizes.back() * given_.x.back();
  return shape;
}

Tensor FoldedTaps::input(const Tensor& x) const {
  const prim::WindowAxis last = given_.window.axes(given_.x).back();
  const int axis = x.rank() - 2;
  const int64_t span = (last.output - 1) * last.stride + 1, reach = span + (last.size - 1) * last.dilation;
  const Tensor padded = between_zeros(x, axis, last.pad_before, std::max(reach, last.pad_before + last.input));
  Tensors taps;
  for (int64_t first = 0; std::ssize(taps) < last.size; first += last.dilation)
    taps.push_back(ops::slice(padded, {.axis = axis, .start = first, .stop = first + span, .step = last.stride}));
  return ops::cast(between_zeros(ops::concatenate(taps, axis + 1), axis + 1, 0, folded_.x.back()), x.dtype());
}

Tensors FoldedTaps::operands(const Tensors& given) const {
  if (given_.direction == Convolution::Direction::kernel_grad) return {input(given[0]), given[1]};
  const Tensor kernel = ops::reshape(given[1], unpadded_kernel());
  return {input(given[0]), between_zeros(kernel, kernel.rank() - 2, 0, folded_.x.back())};
}

Tensor FoldedTaps::result(const Tensor& folded) const {
  if (given_.direction != Convolution::Direction::kernel_grad) return folded;
  return ops::reshape(ops::slice(folded, {.axis = -2, .stop = unpadded_kernel().end()[-2]}), given_.kernel);
}

}  // namespace lamina::cuda
