#include <lamina/graph/activation_ops.h>
#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>

#include <cmath>
#include <numbers>

#include "ops/along_last.h"
#include "ops/composed/calls.h"
#include "ops/composites.h"
#include "ops/promote.h"

namespace lamina::ops {
namespace {

/// `scale * (exp(x / width) - 1)` below zero.
Tensor exponential_unit(const Tensor& x, double scale, double width) {
  // Without the minimum, an overflow in the branch not taken would make the gradient NaN.
  const Tensor negative_part = minimum(x, 0), below = expm1(width == 1 ? negative_part : negative_part / width);
  return where(x > 0, x, scale == 1 ? below : below * scale);
}

/// Keras's threshold comes from the sum of the support's running sums, where the paper's takes the last of them alone.
Tensor sparsemax_of_rows(const Tensor& x) {
  const Tensor sorted = record(prim::Sort{.descending = true}, {x})[0], running_sums = cumsum(sorted, -1);
  const Tensor in_support = sorted > (running_sums - 1) / (arange(x.shape().back()) + 1);
  const ReduceOptions row = {.axis = -1, .keepdims = true};
  const Tensor total = sum(where(in_support, running_sums, 0), row);
  return relu(x - (total - 1) / sum(cast(in_support, x.dtype()), row));
}

}  // namespace

using prim::unary_call;

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return unary_call("leaky_relu", "LeakyRelu", {{"negative_slope", negative_slope}}, x,
                    [=](const Tensor& v) { return where(v > 0, v, v * negative_slope); });
}

Tensor relu6(const Tensor& x) {
  return unary_call("relu6", "Relu6", {}, x, [](const Tensor& v) { return where(v >= 6, 6, relu(v)); });
}

Tensor elu(const Tensor& x, double alpha) {
  return unary_call("elu", "Elu", {{"alpha", alpha}}, x,
                    [=](const Tensor& v) { return exponential_unit(v, alpha, 1); });
}

Tensor celu(const Tensor& x, double alpha) {
  require(alpha != 0, "celu divides by its alpha, which cannot be 0.");
  return unary_call("celu", "Celu", {{"alpha", alpha}}, x,
                    [=](const Tensor& v) { return exponential_unit(v, alpha, alpha); });
}

Tensor selu(const Tensor& x) {
  // With these, selu keeps a mean of 0 and a variance of 1.
  static constexpr double alpha = 1.6732632423543772, scale = 1.0507009873554805;
  return unary_call("selu", "Selu", {}, x, [](const Tensor& v) { return elu(v, alpha) * scale; });
}

Tensor gelu(const Tensor& x, bool approximate) {
  return unary_call("gelu", "Gelu", {{"approximate", approximate}}, x, [=](const Tensor& v) {
    if (!approximate) return detail::gelu(v);
    return 0.5 * v * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v)));
  });
}

Tensor silu(const Tensor& x) {
  return unary_call("silu", "Silu", {}, x, [](const Tensor& v) { return v * sigmoid(v); });
}

Tensor mish(const Tensor& x) { return x * tanh(softplus(x)); }

Tensor log_sigmoid(const Tensor& x) {
  return unary_call("log_sigmoid", "LogSigmoid", {}, x, [](const Tensor& v) { return -softplus(-v); });
}

Tensor softsign(const Tensor& x) {
  return unary_call("softsign", "Softsign", {}, x, [](const Tensor& v) { return v / (abs(v) + 1); });
}

Tensor hard_sigmoid(const Tensor& x) {
  return unary_call("hard_sigmoid", "HardSigmoid", {}, x, [](const Tensor& v) { return relu6(v + 3) / 6; });
}

Tensor hard_silu(const Tensor& x) {
  return unary_call("hard_silu", "HardSilu", {}, x, [](const Tensor& v) { return v * hard_sigmoid(v); });
}

Tensor hard_tanh(const Tensor& x) {
  return unary_call("hard_tanh", "HardTanh", {}, x, [](const Tensor& v) { return clip(v, -1, 1); });
}

Tensor hard_shrink(const Tensor& x, double threshold) {
  return unary_call("hard_shrink", "HardShrink", {{"threshold", threshold}}, x,
                    [=](const Tensor& v) { return where(abs(v) <= threshold, 0, v); });
}

Tensor soft_shrink(const Tensor& x, double threshold) {
  require(threshold >= 0, "soft_shrink needs a threshold of at least 0, got {}.", threshold);
  return unary_call("soft_shrink", "SoftShrink", {{"threshold", threshold}}, x,
                    [=](const Tensor& v) { return v - clip(v, -threshold, threshold); });
}

Tensor tanh_shrink(const Tensor& x) {
  return unary_call("tanh_shrink", "TanhShrink", {}, x, [](const Tensor& v) { return v - tanh(v); });
}

Tensor threshold(const Tensor& x, double threshold, double default_value) {
  return unary_call("threshold", "Threshold", {{"threshold", threshold}, {"default_value", default_value}}, x,
                    [=](const Tensor& v) { return where(v > threshold, v, default_value); });
}

Tensor squareplus(const Tensor& x, double b) {
  return unary_call("squareplus", "Squareplus", {{"b", b}}, x,
                    [=](const Tensor& v) { return (v + sqrt(square(v) + b)) * 0.5; });
}

Tensor sparse_plus(const Tensor& x) {
  return unary_call("sparse_plus", "SparsePlus", {}, x,
                    [](const Tensor& v) { return where(v >= 1, v, square(clip(v, -1, 1) + 1) * 0.25); });
}

Tensor sparse_sigmoid(const Tensor& x) {
  return unary_call("sparse_sigmoid", "SparseSigmoid", {}, x,
                    [](const Tensor& v) { return (clip(v, -1, 1) + 1) * 0.5; });
}

Tensor glu(const Tensor& x, int axis) {
  return unary_call("glu", "Glu", {{"axis", axis}}, x, [=](const Tensor& v) {
    const Dim length = v.rank() > 0 ? v.shape()[v.shape().axis(axis)] : unknown;
    require(length.known() && length % 2 == 0, "glu needs {} of even length, got shape {}.",
            axis == -1 ? "a last axis" : "an axis", v.shape());
    const Tensors halves = split(v, 2, axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

Tensor sparsemax(const Tensor& x, int axis) {
  require(x.rank() > 0, "sparsemax needs an axis, got a scalar.");
  return unary_call("sparsemax", "Sparsemax", {{"axis", axis}}, x, [=](const Tensor& v) {
    return moveaxis(sparsemax_of_rows(moveaxis(prim::promote_to_float({v})[0], axis, -1)), -1, axis);
  });
}

}  // namespace lamina::ops
