#pragma once

// Ops that work on each row of the last axis as a whole.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// The running sums, from the front or, if `reverse`, from the back.
struct CumulativeSum {
  static constexpr auto name = "cumulative_sum";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((bool, reverse, false))
  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// x -> (sorted values, their int32 places in x). NaN is the largest value, and equal values keep their order.
struct Sort {
  static constexpr auto name = "sort";
  static constexpr auto effect = Effect::pure;
  /// `count` keeps only that many of the first values.
  LAMINA_OPTIONS((bool, descending, false), (std::optional<int64_t>, count, {}, non_negative))
  Specs infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
  /// Compares all pairs, so only short rows have one. A backend without a kernel leaves longer ones to the host.
  std::optional<Tensors> decompose(const Tensors& inputs) const;
};

}  // namespace lamina::prim
