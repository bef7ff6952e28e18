#include "ops/attention.h"

#include <lamina/graph/network_ops.h>

#include <cmath>

#include "base/storage_types.h"
#include "ir/context.h"
#include "ops/checks.h"
#include "ops/matmul.h"
#include "ops/promote.h"
#include "ops/random.h"

namespace lamina {
namespace {

using AttentionOptions = ops::DotProductAttentionOptions;

AttentionOptions options_of(const prim::DotProductAttention& op, const Tensors& inputs) {
  return {op.masks_of(inputs), op.scale, op.is_causal, op.window, op.zeroes_blind_queries};
}

/// The weights, or their gradient, after the op's dropout.
Tensor after_dropout(const prim::DotProductAttention& op, const Tensors& inputs, const Tensor& weights) {
  return op.dropout > 0 ? record(prim::Dropout{op.dropout}, {weights, inputs.back()})[0] : weights;
}

double scale_of(const Tensor& query, const AttentionOptions& options) {
  if (options.scale) return *options.scale;
  require(query.rank() > 0 && query.shape().back().known(), "attention needs a known depth or a scale, got shape {}.",
          query.shape());
  return 1 / std::sqrt(std::max(1.0, static_cast<double>(query.shape().back())));
}

void require_mask_for(const Shape& mask, const Shape& scores) {
  bool fits = mask.rank() <= scores.rank();
  for (int back = 1; fits && back <= mask.rank(); ++back)
    fits = mask.end()[-back] == 1 || compatible(mask.end()[-back], scores.end()[-back]);
  require(fits, "an attention mask of shape {} does not broadcast to the scores' {}.", mask, scores);
}

/// Which keys each query sees; undefined if each sees all.
Tensor seen_keys(const Shape& scores, const AttentionOptions& options) {
  Tensors masks = options.masks;
  for (const Tensor& mask : masks) require_mask_for(mask.shape(), scores);
  if (options.is_causal || options.window > 0) {
    const prim::DotProductAttention op{.is_causal = options.is_causal, .window = options.window};
    masks.push_back(op.band(ops::arange(scores.end()[-2]), scores.back()));
  }
  Tensor seen;
  for (const Tensor& mask : masks) seen = seen.defined() ? ops::logical_and(seen, mask) : mask;
  return seen;
}

/// `where(seen, x, other)` in the shape of `x`, with its symbols.
Tensor where_seen(const Tensor& seen, const Tensor& x, double other) {
  return seen.defined() ? ops::where(ops::broadcast_to(seen, x.shape()), x, other) : x;
}

Tensor swap_positions_and_heads(const Tensor& x) { return ops::transpose(x, {0, 2, 1, 3}); }

/// (batch, positions, heads, depth) as a matrix for each of `heads` heads, of which neighbours share one of its own.
Tensor by_head(const Tensor& x, Dim heads) {
  Tensor matrices = swap_positions_and_heads(x);
  const Shape& shape = matrices.shape();
  if (shape[1] == heads) return matrices;
  const Shape repeated = {shape[0], shape[1], heads / shape[1], shape[2], shape[3]};
  return detail::merge_axes(ops::broadcast_to(ops::expand_dims(matrices, 2), repeated), 1, 3);
}

/// The gradient of `by_head`, for an input of this shape.
Tensor summed_by_head(const Tensor& matrices, const Shape& shape) {
  const Dim heads = matrices.shape()[1];
  if (shape[2] == heads) return swap_positions_and_heads(matrices);
  const Tensor grouped = ops::reshape(matrices, {matrices.shape()[0], shape[2], heads / shape[2], shape[1], shape[3]});
  return swap_positions_and_heads(ops::sum(grouped, {.axis = 2}));
}

Tensor product(const Tensor& a, const Tensor& b, const prim::MatMul& transposes = {}) {
  return record(transposes, {a, b});
}

/// The product in the 16-bit `format`, if it is one.
Tensor product_in(DType format, const Tensor& a, const Tensor& b, const prim::MatMul& transposes = {}) {
  if (!detail::is_storage_type(format)) return product(a, b, transposes);
  const auto rounded = [&](const Tensor& x) { return ops::cast(ops::cast(x, format), DType::float32); };
  return rounded(product(rounded(a), rounded(b), transposes));
}

}  // namespace

namespace prim {

Spec DotProductAttention::infer(const Specs& inputs) const {
  require(inputs.size() >= 3, "attention takes a query, a key and a value, got {} tensors.", inputs.size());
  require(dropout >= 0 && dropout < 1, "dropout's rate must be at least 0 and less than 1, got {}.", dropout);
  if (dropout > 0) Dropout::infer({inputs[0], inputs.back()});
  const DType dtype = common_float({inputs.begin(), inputs.begin() + 3}, 3, name);
  const Shape &query = inputs[0].shape, &key = inputs[1].shape, &value = inputs[2].shape;
  const bool fits = query.rank() == 4 && key.rank() == 4 && value.rank() == 4 && compatible(query[0], key[0]) &&
                    compatible(query[3], key[3]) && compatible(without_last(key), without_last(value)) &&
                    query[2].known() && key[2].known() && value[2].known() && key[2] != 0 && query[2] % key[2] == 0;
  require(fits,
          "attention needs a query (batch, queries, n * heads, depth), a key (batch, keys, heads, depth) and a value "
          "(batch, keys, heads, any), got {}, {} and {}.",
          query, key, value);
  require(key[1] != 0, "attention needs at least one key, got shape {}.", key);
  for (const Spec& mask : masks_of(inputs)) {
    require(mask.dtype == DType::boolean && mask.rank() == 4, "attention needs masks of bool with 4 axes, got {}.",
            mask);
    require_mask_for(mask.shape, {query[0], query[2], query[1], key[1]});
  }
  return {{query[0], query[1], query[2], value[3]}, dtype};
}

Tensors DotProductAttention::vjp(const Backward& backward) const {
  Tensors inputs = backward.inputs;
  inputs.push_back(backward.dy());
  return record(DotProductAttentionGrad{*this}, inputs);
}

Tensors DotProductAttention::decompose(const Tensors& inputs, DType products) const {
  const Tensor weights =
      after_dropout(*this, inputs, detail::attention_weights(inputs[0], inputs[1], options_of(*this, inputs)));
  return {swap_positions_and_heads(product_in(products, weights, by_head(inputs[2], weights.shape()[1])))};
}

Tensor DotProductAttention::band(const Tensor& positions, Dim keys) const {
  if (!is_causal && window == 0) return {};
  const Tensor distance = ops::expand_dims(positions, -1) - ops::arange(keys);
  if (window == 0) return distance >= 0;
  const Tensor is_near = ops::abs(distance) < static_cast<double>(window);
  return is_causal ? ops::logical_and(distance >= 0, is_near) : is_near;
}

Specs DotProductAttentionGrad::infer(const Specs& inputs) const {
  require(!inputs.empty(), "attention's gradient needs inputs.");
  const Spec output = attention.infer({inputs.begin(), inputs.end() - 1});
  require(output.dtype == inputs.back().dtype && compatible(output.shape, inputs.back().shape),
          "attention's gradient needs {}, got {}.", output, inputs.back());
  return {inputs[0], inputs[1], inputs[2]};
}

Tensors DotProductAttentionGrad::decompose(const Tensors& inputs, DType products) const {
  const Tensor &query = inputs[0], &key = inputs[1], &value = inputs[2];
  const Tensors forward_inputs(inputs.begin(), inputs.end() - 1);
  const AttentionOptions options = options_of(attention, forward_inputs);
  const auto dropped = [&](const Tensor& x) { return after_dropout(attention, forward_inputs, x); };
  const Dim heads = query.shape()[2];
  const Tensor weights = detail::attention_weights(query, key, options), doutput = by_head(inputs.back(), heads);
  const Tensor terms = weights * dropped(product(doutput, by_head(value, heads), {.transpose_b = true}));
  const Tensor of_all = (terms - weights * ops::sum(terms, {.axis = -1, .keepdims = true})) * attention.scale;
  const Tensor dscores = where_seen(seen_keys(weights.shape(), options), of_all, 0);
  return {swap_positions_and_heads(product_in(products, dscores, by_head(key, heads))),
          summed_by_head(product_in(products, dscores, by_head(query, heads), {.transpose_a = true}), key.shape()),
          summed_by_head(product_in(products, dropped(weights), doutput, {.transpose_a = true}), value.shape())};
}

void add_attention_ops(Registry<OpPtr>& registry) {
  register_ops<DotProductAttention, DotProductAttentionGrad>(registry);
}

}  // namespace prim

Tensor detail::softmax_of_seen(const Tensor& scores, const AttentionOptions& options) {
  const Tensor seen = seen_keys(scores.shape(), options);
  const Tensor weights = ops::softmax(where_seen(seen, scores, prim::hidden_score));
  return options.zeroes_blind_queries ? where_seen(seen, weights, 0) : weights;
}

Tensor detail::attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  prim::DotProductAttention().infer(specs_of({query, key, key}));
  const Dim heads = query.shape()[2];
  const Tensor scores = product(by_head(query, heads), by_head(key, heads), {.transpose_b = true});
  return softmax_of_seen(scores * scale_of(query, options), options);
}

Tensor detail::weigh_values(const Tensor& weights, const Tensor& value) {
  return swap_positions_and_heads(product(weights, by_head(value, weights.shape()[1])));
}

Tensor detail::attention_with_dropout(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionOptions& options, double rate,
                                      const std::optional<SeedGenerator>& generator) {
  const prim::DotProductAttention op{scale_of(query, options), options.is_causal, options.window,
                                     options.zeroes_blind_queries, generator ? rate : 0};
  check_options(op, "attention");
  Tensors inputs = prim::promote_to_float({query, key, value});
  // As with a matrix product, a backend tells from these roundings that it may multiply in 16 bits.
  const detail::Precision precision = detail::current_precision();
  for (Tensor& input : inputs) input = detail::rounded(input, precision);
  for (Tensor mask : options.masks) {
    while (mask.rank() < 4) mask = ops::expand_dims(mask, 0);
    inputs.push_back(ops::cast(mask, DType::boolean));
  }
  if (generator && rate > 0) inputs.push_back(generator->next());
  return detail::rounded(record(op, inputs), precision);
}

Tensor ops::dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionOptions& options) {
  return detail::attention_with_dropout(query, key, value, options, 0, {});
}

}  // namespace lamina
