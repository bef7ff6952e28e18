#include "ops/conv.h"

#include <lamina/graph/conv_ops.h>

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

/// The window of a convolution with this kernel, without padding.
Window window_of(const Tensor& kernel, const Ints& strides, const Ints& dilations) {
  const int rank = kernel.rank() - 2;
  require(rank > 0, "conv needs a kernel of shape (sizes…, channels / groups, filters), got {}.", kernel.shape());
  return {.sizes = for_each_axis({kernel.shape().begin(), kernel.shape().end() - 2}, rank, "conv's kernel size"),
          .strides = for_each_axis(strides, rank, "conv's strides"),
          .dilations = for_each_axis(dilations, rank, "conv's dilation_rate")};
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

Spec ConvTranspose::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  const Shape &x = inputs[0].shape, &kernel = inputs[1].shape;
  window.check_rank(x, name);
  require(!window.same && leftover.size() == window.sizes.size() && kernel.size() == x.size() &&
              compatible(x.back(), kernel.back()),
          "conv_transpose needs a kernel of shape (sizes…, filters, channels) for its input {}, got {}.", x, kernel);
  Shape shape = {x[0]};
  for (size_t axis = 0; axis < leftover.size(); ++axis) {
    const Dim length = x[axis + 1];
    const int64_t last_window = window.extent(axis) - window.given_padding(axis) + leftover[axis];
    require(!length.known() || (length > 0 && (length - 1) * window.strides[axis] + last_window > 0),
            "conv_transpose leaves nothing of axis {} of its input {}.", axis + 1, x);
    shape.push_back(length.known() ? Dim((length - 1) * window.strides[axis] + last_window) : unknown);
  }
  shape.push_back(kernel[kernel.size() - 2]);
  require_output(x, conv_output(window, shape, kernel));
  return {shape, dtype};
}
Tensors ConvTranspose::vjp(const Backward& backward) const {
  return ConvInputGrad{window, backward.y().shape()}.vjp(backward);
}
Tensors ConvTranspose::decompose(const Tensors& inputs) const {
  return record(ConvInputGrad{window, infer(specs_of(inputs)).shape}, inputs);
}

void add_conv_ops(Registry<OpPtr>& registry) {
  register_ops<Conv, ConvInputGrad, ConvKernelGrad, ConvTranspose>(registry);
}

}  // namespace prim

Tensor ops::conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options) {
  prim::Window window = prim::window_of(kernel, options.strides, options.dilation_rate);
  window.same = options.padding == Padding::same;
  return record(prim::Conv{window}, prim::promote_to_float({x, kernel}));
}

Tensor ops::causal_conv(const Tensor& x, const Tensor& kernel, const CausalConvOptions& options) {
  prim::Window window = prim::window_of(kernel, options.strides, options.dilation_rate);
  for (size_t axis = 0; axis < window.sizes.size(); ++axis)
    window.padding.insert(window.padding.end(), {window.extent(axis) - 1, 0});
  return record(prim::Conv{window}, prim::promote_to_float({x, kernel}));
}

Tensor ops::conv_transpose(const Tensor& x, const Tensor& kernel, const ConvTransposeOptions& options) {
  prim::ConvTranspose op{prim::window_of(kernel, options.strides, options.dilation_rate)};
  const Ints& extra = options.output_padding;
  const size_t rank = op.window.sizes.size();
  require(extra.size() <= 1 || extra.size() == rank, "conv_transpose's output_padding needs 1 or {} numbers, got {}.",
          rank, extra.size());
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = op.window.extent(axis), stride = op.window.strides[axis];
    const bool same = options.padding == Padding::same;
    // The output is `(length - 1) * stride + last_window` long.
    int64_t last_window = same ? stride : std::max(extent, stride);
    if (!extra.empty()) {
      const int64_t more = extra[axis % extra.size()];
      require(more >= 0 && more < stride,
              "conv_transpose's output_padding must be at least 0 and less than the stride {}, got {}.", stride, more);
      last_window = (same ? extent % 2 : extent) + more;
    }
    const int64_t cut = std::max<int64_t>(extent - last_window, 0);
    op.window.padding.insert(op.window.padding.end(), {cut / 2, cut - cut / 2});
    op.leftover.push_back(std::max<int64_t>(last_window - extent, 0));
  }
  return record(op, prim::promote_to_float({x, kernel}));
}

}  // namespace lamina
