#pragma once

// Attention on a GPU: through cuDNN's fused kernels in 16 bits, and elsewhere in tiles of queries.

#include <optional>

#include "compiler/editor.h"
#include "ops/attention.h"

namespace lamina::cuda {

/// Whether the op is attention or its gradient.
bool is_attention(const Op& op);
/// The rewrite rule that replaces both of them.
void lower_attention(detail::GraphEditor& editor, const detail::Node& node);

/// The operands of attention, or with `doutput` those of its gradient.
struct AttentionCall {
  prim::DotProductAttention op;
  Tensor query, key, value;
  Tensors masks;
  Tensor doutput;
};
/// The call's results, from so few queries at a time that their scores fit the workspace limit. `products` is as in
/// the ops' decompositions.
Tensors attend_in_tiles(const AttentionCall& call, DType products);

/// Attention as cuDNN takes it, with all operands in one 16-bit type.
struct FusedAttention {
  prim::DotProductAttention op;
  Shape query, key, value;
  /// The shape of what is added to the scores, which broadcasts along all axes but the keys'.
  std::optional<Shape> bias;
  DType dtype;

  Shape output() const { return {query[0], query[1], query[2], value[3]}; }
  /// The shape of the statistics: for each query, the logarithm of its softmax's denominator, in float32.
  Shape statistics() const { return {query[0], query[2], query[1], 1}; }
};
/// The op (query, key, value, bias if any) -> (output, statistics). Equal requests get the same op, so that equal calls
/// are common subexpressions. Gives null, after a warning, where cuDNN declines.
OpPtr cudnn_attention(const FusedAttention& attention);
/// Likewise (query, key, value, bias if any, output, statistics, doutput) -> (dquery, dkey, dvalue).
OpPtr cudnn_attention_grad(const FusedAttention& attention);

}  // namespace lamina::cuda
