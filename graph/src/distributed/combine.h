#pragma once

#include <lamina/graph/op.h>
#include <lamina/graph/variable.h>

namespace lamina::prim {

/// (x, share) -> one value of the x of all ranks that have rows. Only a mean has a derivative, and needs floats.
struct Combine {
  static constexpr auto name = "combine_replicas";
  static constexpr auto effect = Effect::pure;
  Aggregation aggregation = Aggregation::mean;

  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const { return {record(*this, {backward.dy(), backward.x(1)})}; }
  Tensors jvp(const Forward& forward) const { return record(*this, {forward.tangents[0], forward.inputs[1]}); }
  /// Records a transfer of its own, as the op needs inside a branch or a loop.
  Tensors decompose(const Tensors& inputs) const;

  /// What this rank gives to the sum.
  Tensor term(const Tensors& inputs) const;
};

}  // namespace lamina::prim
