#pragma once

// ops::dot_product_attention tells what these compute.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// What stands for the score of a key that is not seen: Keras's, far from overflow when a maximum is subtracted.
inline constexpr double hidden_score = -0.7 * 3.38953e38;

/// (query, key, value, masks…) -> output. Masks have four axes.
struct DotProductAttention {
  static constexpr auto name = "attention";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, scale, 1), (bool, is_causal, false), (int64_t, window, 0, non_negative),
                 (bool, zeroes_blind_queries, false))
  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  /// The products that read the weights round their operands and results to `products`, if that is a 16-bit type.
  Tensors decompose(const Tensors& inputs, DType products = DType::float32) const;

  /// Which keys the queries at these int32 `positions` see by `is_causal` and `window`; undefined if each sees all.
  Tensor band(const Tensor& positions, Dim keys) const;
};

/// (query, key, value, masks…, doutput) -> (dquery, dkey, dvalue). It works out the weights again.
struct DotProductAttentionGrad {
  static constexpr auto name = "attention_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((DotProductAttention, attention, {}))
  static Specs infer(const Specs& inputs);
  Tensors decompose(const Tensors& inputs, DType products = DType::float32) const;
};

void add_attention_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
