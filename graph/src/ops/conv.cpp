#include "ops/conv.h"

#include "ops/checks.h"
#include "ops/promote.h"

namespace lamina {
namespace prim {
namespace {

Shape conv_output(const Window& window, const Shape& x, const Shape& kernel) {
  require(kernel.known() && kernel.size() == window.sizes.size() + 2 &&
              std::equal(window.sizes.begin(), window.sizes.end(), kernel.begin()),
          "conv needs a kernel of shape ({}, channels / groups, filters), got {}.", window.sizes, kernel);
  Shape shape = window.output_shape(x, kernel.back(), "conv");
  if (!x.back().known()) return shape;
  const int64_t channels = x.back(), group_channels = kernel[kernel.size() - 2];
  require(channels > 0 && group_channels > 0 && channels % group_channels == 0 &&
              kernel.back() % (channels / group_channels) == 0,
          "conv's kernel {} does not fit the {} channels of its input.", kernel, channels);
  return shape;
}

void require_output(const Shape& dy, const Shape& expected) {
  require(compatible(dy, expected), "conv's output has shape {}, but its gradient has {}.", expected, dy);
}

}  // namespace

Spec Conv::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  return {conv_output(window, inputs[0].shape, inputs[1].shape), dtype};
}
Tensors Conv::vjp(const Backward& backward) const {
  const Tensor &x = backward.x(0), &kernel = backward.x(1);
  Tensors gradients(2);
  if (backward.needs[1]) gradients[1] = record(ConvKernelGrad{window, kernel.shape()}, {x, backward.dy()});
  if (backward.needs[0]) gradients[0] = record(ConvInputGrad{window, x.shape()}, {backward.dy(), kernel});
  return gradients;
}

Spec ConvInputGrad::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  require_output(inputs[0].shape, conv_output(window, input_shape, inputs[1].shape));
  return {input_shape, dtype};
}
Tensors ConvInputGrad::vjp(const Backward& backward) const {
  const Tensor& kernel = backward.x(1);
  Tensors gradients(2);
  if (backward.needs[1]) gradients[1] = record(ConvKernelGrad{window, kernel.shape()}, {backward.dy(), backward.x(0)});
  if (backward.needs[0]) gradients[0] = record(Conv{window}, {backward.dy(), kernel});
  return gradients;
}

Spec ConvKernelGrad::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  require_output(inputs[1].shape, conv_output(window, inputs[0].shape, kernel_shape));
  return {kernel_shape, dtype};
}
Tensors ConvKernelGrad::vjp(const Backward& backward) const {
  const Tensor& x = backward.x(0);
  Tensors gradients(2);
  if (backward.needs[0]) gradients[0] = record(ConvInputGrad{window, x.shape()}, {backward.x(1), backward.dy()});
  if (backward.needs[1]) gradients[1] = record(Conv{window}, {x, backward.dy()});
  return gradients;
}

void add_conv_ops(Registry<OpPtr>& registry) { register_ops<Conv, ConvInputGrad, ConvKernelGrad>(registry); }

}  // namespace prim

Tensor ops::conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options) {
  const int rank = kernel.rank() - 2;
  require(rank > 0, "conv needs a kernel of shape (sizes…, channels / groups, filters), got {}.", kernel.shape());
  const prim::Window window{
      .sizes = prim::for_each_axis({kernel.shape().begin(), kernel.shape().end() - 2}, rank, "conv's kernel size"),
      .strides = prim::for_each_axis(options.strides, rank, "conv's strides"),
      .dilations = prim::for_each_axis(options.dilation_rate, rank, "conv's dilation_rate"),
      .same = options.padding == Padding::same};
  return record(prim::Conv{window}, prim::promote_to_float({x, kernel}));
}

}  // namespace lamina
