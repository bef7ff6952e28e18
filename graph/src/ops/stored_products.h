#pragma once

// Products of rows of floats with a kernel that stays in a storage type.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// (x, kernel) -> x · kernel, for two matrices. The kernel is first cast to the type of x, from int8 or any float.
struct WideningMatMul {
  static constexpr auto name = "widening_matmul";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((bool, transpose_b, false))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// x -> (round(x · scale) as int8, scale), with scale = 127 / (the row's largest magnitude + 1e-7). `x` is a matrix,
/// and `scale` a column. This is Keras's `abs_max_quantize`.
struct QuantizeRows {
  static constexpr auto name = "quantize_rows";
  static constexpr auto effect = Effect::pure;
  static constexpr float limit = 127, epsilon = 1e-7F;
  static Specs infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

/// (x, kernel, kernel_scale) -> float32(q · kernel) / (scale · kernel_scale), where (q, scale) is QuantizeRows of x,
/// and the sums are exact. The kernel is an int8 matrix, and `kernel_scale` has a value for each column of the result.
/// Only x has a gradient, which is that of a product with kernel / kernel_scale.
struct Int8MatMul {
  static constexpr auto name = "int8_matmul";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  /// A longer sum could leave the range of int32.
  static constexpr int64_t most_depth = 131072;
  LAMINA_OPTIONS((bool, transpose_b, false))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (q, kernel, scale, kernel_scale) -> the result of Int8MatMul, which decomposes into QuantizeRows and this. So
/// products of the same rows share one QuantizeRows. No value of q is -128.
struct QuantizedMatMul {
  static constexpr auto name = "quantized_matmul";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  /// A sum of this many products of int8 values stays within 2^24, so float32 holds it exactly.
  static constexpr int64_t exact_depth = 1024;
  LAMINA_OPTIONS((bool, transpose_b, false))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// Whether it is a WideningMatMul or an Int8MatMul. Row i of their result depends on row i of the first input alone.
inline bool is_stored_product(const Op& op) {
  return op.as<WideningMatMul>() != nullptr || op.as<Int8MatMul>() != nullptr;
}

void add_stored_product_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim

namespace lamina::detail {

/// x (…, k) times a kernel (k, n), or (n, k) if it `is_transposed`, gives (…, n). The kernel may have any float type or
/// be int8. The result is that of the widened kernel, of which the cpu backend makes no copy.
Tensor widening_matmul(const Tensor& x, const Tensor& kernel, bool is_transposed = false);

/// As above, with an int8 kernel in Keras's scheme (see prim::Int8MatMul). `kernel_scale` has n values, in any shape.
Tensor int8_matmul(const Tensor& x, const Tensor& kernel, const Tensor& kernel_scale, bool is_transposed = false);

}  // namespace lamina::detail
