#pragma once

// The rules for attention, both as one op and spelled out as a product, masks, a softmax and another product.

#include "functions/serving/stream_recorder.h"
#include "ops/attention.h"

namespace lamina::detail {

/// Attention whose keys have steps. It keeps them and the values in caches.
std::optional<Tensors> attending(StreamRecorder& stream, const prim::DotProductAttention& op, const Tensors& inputs);

/// An op that makes or reads a value for each pair of steps, on the way to attention.
std::optional<Tensors> on_pairs_of_steps(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs);

}  // namespace lamina::detail
