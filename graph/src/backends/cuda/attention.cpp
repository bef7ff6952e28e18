// Chooses the way for each attention, and gives cuDNN's kernels the op's own meaning of masks.

#include "backends/cuda/attention.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/settings.h"
#include "backends/cuda/source.h"
#include "base/lists.h"
#include "ops/elementwise.h"

namespace lamina::cuda {
namespace {

// With this as its statistic, all of a query's weights are zero.
constexpr double blind_statistic = 1e30;

AttentionCall call_of(const detail::Node& node) {
  const Tensors& in = node.inputs;
  if (const auto* grad = node.op->as<prim::DotProductAttentionGrad>())
    return {grad->attention, in[0], in[1], in[2], detail::part(in, 3, in.size() - 4), in.back()};
  return {*node.op->as<prim::DotProductAttention>(), in[0], in[1], in[2], detail::part(in, 3), {}};
}

/// The call with its operands in 16 bits, if the graph widens them from one such type and rounds all results to it.
std::optional<AttentionCall> call_in_halves(const detail::GraphEditor& editor, const detail::Node& node) {
  AttentionCall call = call_of(node);
  for (Tensor* operand : {&call.query, &call.key, &call.value, &call.doutput}) {
    if (!operand->defined()) continue;
    const detail::Node* widening = editor.producer<prim::Cast>(*operand);
    if (widening == nullptr || operand->dtype() != DType::float32) return {};
    *operand = widening->inputs[0];
    if (!is_half(operand->dtype()) || operand->dtype() != call.query.dtype()) return {};
  }
  const auto rounds = [&](const detail::Node* reader) {
    return reader->op->as<prim::Cast>() != nullptr && reader->outputs[0].dtype() == call.query.dtype();
  };
  for (const Tensor& result : node.outputs) {
    if (std::cmp_not_equal(std::ranges::count_if(editor.readers(result), rounds), editor.use_count(result))) return {};
  }
  return call;
}

Tensor both(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return ops::logical_and(a, b);
}

/// A call's masks, as cuDNN can use them. What it gives for a blind query, which sees no key, is never read.
struct FusedMasks {
  /// Minus infinity for a hidden key, and else zero; undefined if no mask tells keys apart.
  Tensor bias;
  /// Broadcasts to (batch, heads, queries, 1); undefined without masks.
  Tensor sees_any;

  explicit FusedMasks(const AttentionCall& call) {
    Tensor of_keys;
    for (const Tensor& mask : call.masks) {
      Tensor& joined = mask.shape().back() == 1 ? sees_any : of_keys;
      joined = both(joined, mask);
    }
    if (!of_keys.defined()) return;
    bias = ops::cast(ops::where(of_keys, tensor(0.0F), tensor(-INFINITY)), call.query.dtype());
    const Tensor seen = both(of_keys, call.op.band(ops::arange(call.query.shape()[1]), call.key.shape()[1]));
    sees_any = both(sees_any, ops::max(ops::cast(seen, DType::float32), {.axis = -1, .keepdims = true}) > 0);
  }

  /// `x` for the queries that see a key, and `other` for the blind ones. Both are (batch, queries, heads, depth).
  Tensor where_sighted(const Operand& x, const Operand& other) const {
    return ops::where(ops::transpose(sees_any, {0, 2, 1, 3}), x, other);
  }
};

/// What a blind query gives: for each head of the queries, the mean of its values.
Tensor mean_value(const AttentionCall& call) {
  const Shape& shape = call.value.shape();
  const Dim heads = call.query.shape()[2];
  const Tensor mean = ops::expand_dims(ops::mean(call.value, {.axis = 1, .keepdims = true}), 3);
  return ops::reshape(ops::broadcast_to(mean, {shape[0], 1, shape[2], heads / shape[2], shape[3]}),
                      {shape[0], 1, heads, shape[3]});
}

/// The gradient that each value gets through `mean_value`.
Tensor mean_value_grad(const AttentionCall& call, const FusedMasks& masks) {
  const Shape& shape = call.value.shape();
  const Tensor of_heads = ops::sum(masks.where_sighted(0, call.doutput), {.axis = 1});
  const Tensor grouped = ops::reshape(of_heads, {shape[0], 1, shape[2], call.query.shape()[2] / shape[2], shape[3]});
  return ops::sum(grouped, {.axis = 3}) / static_cast<double>(shape[1]);
}

/// The call's results in 16 bits; none if cuDNN declines. A gradient records the forward pass again, for its output and
/// statistics. Where the graph has that pass already, the compiler merges the two.
Tensors attend_with_cudnn(const AttentionCall& call) {
  // With one query or one key the scores are no larger than the operands, and fusing saves nothing.
  if (!settings().cudnn || call.query.shape()[1] == 1 || call.key.shape()[1] == 1) return {};
  const DType dtype = call.query.dtype();
  const FusedMasks masks(call);
  FusedAttention attention{call.op, call.query.shape(), call.key.shape(), call.value.shape(), {}, dtype};
  Tensors operands = {call.query, call.key, call.value};
  if (masks.bias.defined()) attention.bias = operands.emplace_back(masks.bias).shape();
  const OpPtr forward = cudnn_attention(attention);
  if (forward == nullptr) return {};
  const Tensors results = record_op(forward, operands);
  Tensor output = results[0], statistics = results[1];
  const bool blind_take_mean = masks.sees_any.defined() && !call.op.zeroes_blind_queries;
  if (masks.sees_any.defined()) {
    output = ops::cast(masks.where_sighted(output, blind_take_mean ? mean_value(call) : tensor(0.0F)), dtype);
    statistics = ops::where(masks.sees_any, statistics, blind_statistic);
  }
  if (!call.doutput.defined()) return {output};

  const OpPtr backward = cudnn_attention_grad(attention);
  if (backward == nullptr) return {};
  Tensors gradients = record_op(backward, detail::joined(operands, Tensors{output, statistics, call.doutput}));
  if (blind_take_mean) gradients[2] = ops::cast(gradients[2] + mean_value_grad(call, masks), dtype);
  return gradients;
}

}  // namespace

bool is_attention(const Op& op) {
  const auto* grad = op.as<prim::DotProductAttentionGrad>();
  const auto* attention = grad != nullptr ? &grad->attention : op.as<prim::DotProductAttention>();
  // cuDNN's dropout draws other bits, and a tile of queries would number its weights anew. So that op is decomposed.
  return attention != nullptr && attention->dropout == 0;
}

void lower_attention(detail::GraphEditor& editor, const detail::Node& node) {
  if (!is_attention(*node.op)) return;
  const bool is_empty = std::ranges::any_of(node.inputs, [](const Tensor& x) { return x.shape().elements() == 0; });
  const std::optional<AttentionCall> halves = is_empty ? std::nullopt : call_in_halves(editor, node);
  if (const Tensors results = halves ? attend_with_cudnn(*halves) : Tensors(); !results.empty()) {
    for (size_t i = 0; i < results.size(); ++i) {
      for (const detail::Node* rounding : editor.readers(node.outputs[i]))
        editor.replace(rounding->outputs[0], results[i]);
    }
    return;
  }
  const Tensors results = attend_in_tiles(call_of(node), halves ? halves->query.dtype() : DType::float32);
  for (size_t i = 0; i < results.size(); ++i) editor.replace(node.outputs[i], results[i]);
}

}  // namespace lamina::cuda
