#include "ops/pool.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/promote.h"

namespace lamina {
namespace prim {
namespace {

Shape pooled(const Window& window, const Shape& x) {
  require(has_input_in_each_window(window) && window.dilations == Ints(window.sizes.size(), 1),
          "pooling takes no dilation, and no padding as wide as its window.");
  return window.output_shape(x, x.empty() ? unknown : x.back(), "pooling");
}

void require_shape(const Shape& given, const Shape& expected) {
  require(compatible(given, expected), "pooling's gradient needs shape {}, got {}.", expected, given);
}

Window pool_window(const Tensor& x, const ops::PoolOptions& options) {
  const int rank = x.rank() - 2;
  const Ints sizes = for_each_axis(options.pool_size, rank, "pool_size");
  return {.sizes = sizes,
          .strides = options.strides.empty() ? sizes : for_each_axis(options.strides, rank, "pooling's strides"),
          .dilations = Ints(rank, 1),
          .same = options.padding == ops::Padding::same};
}

}  // namespace

bool has_input_in_each_window(const Window& window) {
  for (size_t i = 0; i < std::min(window.padding.size(), 2 * window.sizes.size()); ++i) {
    if (window.padding[i] >= window.sizes[i / 2]) return false;
  }
  return true;
}

Spec MaxPool::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 1, name);
  return {pooled(window, inputs[0].shape), dtype};
}
Tensors MaxPool::vjp(const Backward& backward) const {
  return record(MaxPoolGrad{window}, {backward.x(), backward.dy()});
}

Spec MaxPoolGrad::infer(const Specs& inputs) const {
  common_float(inputs, 2, name);
  require_shape(inputs[1].shape, pooled(window, inputs[0].shape));
  return inputs[0];
}
Tensors MaxPoolGrad::vjp(const Backward& backward) const {
  return {{}, record(MaxPoolSelect{window}, {backward.x(), backward.dy()})};
}

Spec MaxPoolSelect::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  require_shape(inputs[1].shape, inputs[0].shape);
  return {pooled(window, inputs[0].shape), dtype};
}
Tensors MaxPoolSelect::vjp(const Backward& backward) const {
  return {{}, record(MaxPoolGrad{window}, {backward.x(), backward.dy()})};
}

Spec AveragePool::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 1, name);
  return {pooled(window, inputs[0].shape), dtype};
}
Tensors AveragePool::vjp(const Backward& backward) const {
  return record(AveragePoolGrad{window, backward.x().shape()}, {backward.dy()});
}

Spec AveragePoolGrad::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 1, name);
  require_shape(inputs[0].shape, pooled(window, input_shape));
  return {input_shape, dtype};
}
Tensors AveragePoolGrad::vjp(const Backward& backward) const { return record(AveragePool{window}, {backward.dy()}); }

void add_pool_ops(Registry<OpPtr>& registry) {
  register_ops<MaxPool, MaxPoolGrad, MaxPoolSelect, AveragePool, AveragePoolGrad>(registry);
}

}  // namespace prim

Tensor ops::max_pool(const Tensor& x, const PoolOptions& options) {
  return record(prim::MaxPool{prim::pool_window(x, options)}, prim::promote_to_float({x}));
}

Tensor ops::average_pool(const Tensor& x, const PoolOptions& options) {
  return record(prim::AveragePool{prim::pool_window(x, options)}, prim::promote_to_float({x}));
}

}  // namespace lamina
