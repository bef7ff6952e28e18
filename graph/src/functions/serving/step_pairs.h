#pragma once

#include <cmath>

#include "functions/serving/stream_recorder.h"

namespace lamina::detail {

/// What is known of a value whose last two axes both hold the time: a row for each query and a column for each key. A
/// stream never computes such a value, since it has only the new keys at hand.
struct StepPairs {
  enum class Kind : uint8_t { pattern, scores, weights };
  Kind kind = Kind::pattern;
  /// A constant for each distance from a key to its query, from 1 - capacity up to capacity - 1, or a scalar for all.
  /// It holds the elements of a pattern. Of scores and weights it tells which keys are seen.
  Tensor by_distance;
  /// Masks of queries or of keys, which broadcast to the value. A pattern is false, and a key hidden, where any is.
  Tensors masks = {};
  /// The factors of scores, as (rows, steps, 1, depth).
  Tensor query = {}, key = {};
  double scale = 1;
  /// About the largest score of a hidden key.
  double hidden = -HUGE_VAL;
};

/// The value as pairs of steps, if it is known as such, or is a number, a mask of queries or keys, or a constant matrix
/// for the model's own steps whose diagonals are constant.
std::optional<StepPairs> as_step_pairs(StreamRecorder& stream, const Tensor& value);

/// The output of an op with a single one, if that is known as pairs of steps.
std::optional<StepPairs> step_pairs_after(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs);

/// (…, steps, depth) as (rows, steps, 1, depth), which is attention with one head.
Tensor as_one_head(const Tensor& matrices);

/// The masks of pairs with the leading axes `from`, for the same pairs with the leading axes `to`.
Tensors reshaped_masks(const Tensors& masks, const Shape& from, const Shape& to);

inline Shape leading_axes(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

}  // namespace lamina::detail
