#pragma once

// ops::dot_product_attention tells what these compute.

#include <lamina/graph/network_ops.h>
#include <lamina/graph/op.h>
#include <lamina/graph/random.h>

namespace lamina::prim {

/// What stands for the score of a key that is not seen: Keras's, far from overflow when a maximum is subtracted.
inline constexpr double hidden_score = -0.7 * 3.38953e38;

/// (query, key, value, masks…) -> output. Masks have four axes. With a `dropout` rate a random key follows them, and
/// the weights, as (batch, heads, queries, keys), pass through Dropout.
struct DotProductAttention {
  static constexpr auto name = "attention";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, scale, 1), (bool, is_causal, false), (int64_t, window, 0, non_negative),
                 (bool, zeroes_blind_queries, false), (double, dropout, 0))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
  /// The products that read the weights round their operands and results to `products`, if that is a 16-bit type.
  Tensors decompose(const Tensors& inputs, DType products = DType::float32) const;

  /// The masks among the op's inputs, which are Specs or Tensors.
  template <class Item>
  std::vector<Item> masks_of(const std::vector<Item>& inputs) const {
    return {inputs.begin() + 3, inputs.end() - (dropout > 0 ? 1 : 0)};
  }
  /// Which keys the queries at these int32 `positions` see by `is_causal` and `window`; undefined if each sees all.
  Tensor band(const Tensor& positions, Dim keys) const;
};

/// (attention's inputs…, doutput) -> (dquery, dkey, dvalue). It works out the weights again.
struct DotProductAttentionGrad {
  static constexpr auto name = "attention_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((DotProductAttention, attention, {}))
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs, DType products = DType::float32) const;
};

void add_attention_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim

namespace lamina::detail {

/// `dot_product_attention` with dropout on its weights. Without a generator it drops nothing.
Tensor attention_with_dropout(const Tensor& query, const Tensor& key, const Tensor& value,
                              const ops::DotProductAttentionOptions& options, double rate,
                              const std::optional<SeedGenerator>& generator);

}  // namespace lamina::detail
