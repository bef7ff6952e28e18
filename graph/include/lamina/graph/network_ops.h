#pragma once

// The functions of tensors that activations, layer normalization and attention are made of.

#include <lamina/graph/ops.h>

#include <string_view>

namespace lamina {
namespace ops {

// Special functions

/// Gives the error function, which lies between -1 and 1.
Tensor erf(const Tensor& x);
/// Gives exp(x) - 1, and stays accurate near 0.
Tensor expm1(const Tensor& x);

// Einsum, normalization and attention

/// Multiplies two tensors, and sums over the axes whose letters the result lacks: "...ij,jk->...ik" is `matmul`. The
/// result must be written out, no operand may have a letter twice, and lengths do not broadcast.
Tensor einsum(std::string_view equation, const Tensor& a, const Tensor& b);

/// Gives each row along the last axis the mean 0 and the variance 1, then scales by `gamma` and adds `beta`.
Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon);
/// Divides each row along the last axis by its root mean square, then scales by `gamma`.
Tensor rms_norm(const Tensor& x, const Tensor& gamma, double epsilon);

struct DotProductAttentionOptions {
  /// Each mask broadcasts to (batch, heads, queries, keys). A query sees a key where all are true.
  Tensors masks = {};
  /// The factor of the scores. Default: 1 / sqrt(depth).
  std::optional<double> scale = {};
  /// A query sees no key after its own position.
  bool is_causal = false;
  /// Unless 0, a query sees only keys that are fewer positions away than this.
  int64_t window = 0;
  /// A query that sees no key gives 0, in place of the mean of all values.
  bool zeroes_blind_queries = false;
};
/// Gives each query a mean of the values, weighed by softmax(scale * query · key). All three, and the result, are
/// (batch, positions, heads, depth). Neighbouring heads of `query` may share one of `key` and `value`.
Tensor dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             const DotProductAttentionOptions& options = {});

}  // namespace ops

namespace detail {

/// Merges the axes from `first` up to `end`, whose lengths may be unknown, into one. An empty range gives an axis of
/// length 1.
Tensor merge_axes(const Tensor& x, int first, int end);

// The halves of `dot_product_attention`, for those who need the weights: (batch, heads, queries, keys).
Tensor attention_weights(const Tensor& query, const Tensor& key, const ops::DotProductAttentionOptions& options);
Tensor weigh_values(const Tensor& weights, const Tensor& value);
/// The softmax of (…, queries, keys) over the keys that each query sees. It leaves out `options.scale`.
Tensor softmax_of_seen(const Tensor& scores, const ops::DotProductAttentionOptions& options);

}  // namespace detail
}  // namespace lamina
