#pragma once

// Ops that only the cpu backend's rewrite rules record. Each one's decomposition says what it means.

#include <lamina/graph/kernel.h>

#include <optional>

#include "backends/cpu/simd/gemm.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace lamina::cpu {

/// What follows a product, in this order. `bias`, `addend` and `gate` each add an input after the product's two. A
/// `ceiling` other than 0 caps the ReLU.
struct EpilogueSteps {
  LAMINA_OPTIONS((bool, bias, false), (bool, addend, false), (bool, relu, false), (double, ceiling, 0),
                 (bool, gate, false))

  bool any() const { return bias || addend || has_ending(); }
  /// Whether anything follows the additions.
  bool has_ending() const { return relu || gate; }
  Tensor apply(Tensor product, const Tensors& inputs) const;
  Epilogue bind(const KernelArgs& args) const;
  std::vector<Kernel::InPlace> in_place() const;

 private:
  size_t addend_input() const { return bias ? 3 : 2; }
};

template <class Product>
inline constexpr const char* fused_name = nullptr;
template <>
inline constexpr const char* fused_name<prim::MatMul> = "fused_matmul";
template <>
inline constexpr const char* fused_name<prim::Conv> = "fused_conv";
template <>
inline constexpr const char* fused_name<prim::ConvInputGrad> = "fused_conv_input_grad";

/// (a, b, [bias], [addend], [y]) -> relu_grad(y, relu(product(a, b) + bias + addend)), or some of these steps.
template <class Product>
struct Fused {
  static constexpr auto name = fused_name<Product>;
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Product, product, {}), (EpilogueSteps, steps, {}))
  Spec infer(const Specs& inputs) const { return product.infer({inputs[0], inputs[1]}); }
  Tensors decompose(const Tensors& inputs) const {
    return {steps.apply(record(product, {inputs[0], inputs[1]}), inputs)};
  }
};

/// (x, gamma) -> (mean, biased variance, gamma / sqrt(variance + epsilon)), over all axes but the last.
struct BatchStatistics {
  static constexpr auto name = "batch_statistics";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, kernel, gamma, [bias]) -> y = conv(x, kernel) + bias, and the three BatchStatistics of (y, gamma).
struct ConvWithStatistics {
  static constexpr auto name = "conv_with_statistics";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((prim::Conv, conv, {}), (BatchStatistics, statistics, {}))
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, center, scale, offset, [residual]) -> max_pool(relu((x - center) * scale + offset + residual)), or some of
/// these steps. The three vectors run along the last axis. A pool needs `relu`, no residual, and `pool_tiles`. In its
/// place, a `ceiling` other than 0 may cap the ReLU.
struct Normalize {
  static constexpr auto name = "normalize";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((bool, relu, false), (std::optional<prim::Window>, pool, {}), (double, ceiling, 0))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, gamma, mean, variance, dy, beta) -> (dx, dgamma, dbeta), back through batch norm, ReLU and perhaps a max pool
/// with `pool_tiles`, or a `ceiling`. It computes their outputs again from x, so the forward pass need not store them.
struct BatchNormReluGrad {
  static constexpr auto name = "batch_norm_relu_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, epsilon, 0), (std::optional<prim::Window>, pool, {}), (double, ceiling, 0))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs) const;
};

/// Whether the windows lie side by side on one or two space axes, without padding. An edge may be left over.
bool pool_tiles(const prim::Window& window, const Shape& input);

}  // namespace lamina::cpu
