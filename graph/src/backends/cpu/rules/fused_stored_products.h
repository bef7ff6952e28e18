#pragma once

// The products with int8 and 16-bit kernels, with the steps that follow them.

#include "backends/cpu/rules/fused_ops.h"
#include "compiler/editor.h"
#include "ops/stored_products.h"

namespace lamina::cpu {

template <>
inline constexpr const char* fused_name<prim::WideningMatMul> = "fused_widening_matmul";

/// As for the other products, but the inputs of the steps come after the product's four, and a GELU may follow.
template <>
struct Fused<prim::QuantizedMatMul> {
  static constexpr auto name = "fused_quantized_matmul";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  /// The inputs that this product has more than the others.
  static constexpr size_t scales = 2;
  LAMINA_OPTIONS((prim::QuantizedMatMul, product, {}), (EpilogueSteps, steps, {}), (bool, gelu, false))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// gelu(quantized product) -> fused product. It must follow the rules that fuse other steps.
void fuse_gelu(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
