#pragma once

// Attention on arrays that hold only some positions of a batch, in any order.

#include "ops/attention.h"

namespace lamina::cpu {

/// (query, key, value, query_rows, key_rows, attention's other inputs…) -> output.
/// The operands are (rows…, heads, depth), and the output has the rows of the query. The tables are int32
/// (batch, positions), and name the row that holds each position, at most once, or have -1. Such a query is left out,
/// and such a key is hidden and has the value 0. Masks, the causal band and dropout go by the positions.
struct PackedAttention {
  static constexpr auto name = "packed_attention";
  static constexpr auto effect = Effect::pure;
  /// Rows of a result that no table names are 0, unless the kernel may leave them unwritten.
  LAMINA_OPTIONS((prim::DotProductAttention, attention, {}), (bool, leaves_unnamed_rows, false))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (PackedAttention's inputs…, doutput) -> (dquery, dkey, dvalue)
struct PackedAttentionGrad {
  static constexpr auto name = "packed_attention_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((prim::DotProductAttention, attention, {}), (bool, leaves_unnamed_rows, false))
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

}  // namespace lamina::cpu
