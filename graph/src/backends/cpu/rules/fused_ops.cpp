#include "backends/cpu/rules/fused_ops.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "ops/batch_norm.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

namespace lamina::cpu {
namespace {

Tensor scale_of(const Tensor& gamma, const Tensor& variance, double epsilon) {
  return gamma * ops::rsqrt(variance + epsilon);
}

}  // namespace

Tensor EpilogueSteps::apply(Tensor product, const Tensors& inputs) const {
  if (bias) product = product + inputs[2];
  if (addend) product = product + inputs[addend_input()];
  if (relu) product = ops::relu(product);
  if (ceiling != 0) product = ops::minimum(product, ceiling);
  if (gate) product = record(prim::ReluGrad{}, {inputs.back(), product});
  return product;
}

Epilogue EpilogueSteps::bind(const KernelArgs& args) const {
  Epilogue epilogue{.relu = relu};
  if (bias) epilogue.bias = args.in<float>(2);
  if (addend) epilogue.addend = args.in<float>(addend_input());
  if (ceiling != 0) epilogue.ceiling = static_cast<float>(ceiling);
  if (gate) epilogue.gate = args.in<float>(addend_input() + (addend ? 1 : 0));
  return epilogue;
}

std::vector<Kernel::InPlace> EpilogueSteps::in_place() const {
  if (!addend) return {};
  return {{.output = 0, .input = addend_input()}};
}

Specs BatchStatistics::infer(const Specs& inputs) { return Specs(3, inputs[1]); }

Tensors BatchStatistics::decompose(const Tensors& inputs) const {
  const Tensor& gamma = inputs[1];
  const Tensors normalized = record(prim::BatchNorm{.epsilon = epsilon}, {inputs[0], gamma, ops::zeros_like(gamma)});
  return {normalized[1], normalized[2], scale_of(gamma, normalized[2], epsilon)};
}

Specs ConvWithStatistics::infer(const Specs& inputs) const {
  return {conv.infer({inputs[0], inputs[1]}), inputs[2], inputs[2], inputs[2]};
}

Tensors ConvWithStatistics::decompose(const Tensors& inputs) const {
  Tensor y = record(conv, {inputs[0], inputs[1]});
  if (inputs.size() > 3) y = y + inputs[3];
  const Tensors moments = record(statistics, {y, inputs[2]});
  return {y, moments[0], moments[1], moments[2]};
}

Spec Normalize::infer(const Specs& inputs) const {
  return pool ? prim::MaxPool{.window = *pool}.infer({inputs[0]}) : inputs[0];
}

Tensors Normalize::decompose(const Tensors& inputs) const {
  Tensor y = (inputs[0] - inputs[1]) * inputs[2] + inputs[3];
  if (inputs.size() > 4) y = y + inputs[4];
  if (relu) y = ops::relu(y);
  if (ceiling != 0) y = ops::minimum(y, ceiling);
  if (pool) y = record(prim::MaxPool{.window = *pool}, {y});
  return {y};
}

Specs BatchNormReluGrad::infer(const Specs& inputs) { return {inputs[0], inputs[1], inputs[1]}; }

Tensors BatchNormReluGrad::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor& gamma = inputs[1];
  const Tensor& mean = inputs[2];
  const Tensor& variance = inputs[3];
  const Tensor y = ops::relu((x - mean) * scale_of(gamma, variance, epsilon) + inputs[5]);
  Tensor dy = inputs[4];
  if (pool) dy = record(prim::MaxPoolGrad{.window = *pool}, {y, dy});
  if (ceiling != 0) dy = ops::where(y <= ceiling, dy, 0);
  dy = record(prim::ReluGrad{}, {y, dy});
  return record(prim::BatchNormGrad{.epsilon = epsilon}, {x, gamma, mean, variance, dy});
}

bool pool_tiles(const prim::Window& window, const Shape& input) {
  const std::vector<prim::WindowAxis> axes = window.axes(input);
  return (axes.size() == 1 || axes.size() == 2) && std::all_of(axes.begin(), axes.end(), [](const auto& axis) {
           return axis.size == axis.stride && axis.dilation == 1 && axis.pad_before == 0 && axis.output > 0 &&
                  axis.output * axis.size <= axis.input;
         });
}

}  // namespace lamina::cpu
