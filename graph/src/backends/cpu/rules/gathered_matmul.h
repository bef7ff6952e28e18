#pragma once

// An embedding followed by a dense product. A batch of text repeats its tokens, and each is multiplied only once.

#include <lamina/graph/op.h>

#include "compiler/editor.h"

namespace lamina::cpu {

/// (table, indices, weights, [bias]) -> gather(table, indices) × weights + bias, for indices with one axis.
struct GatheredMatMul {
  static constexpr auto name = "gathered_matmul";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

/// (table, indices, weights, dy) -> (dweights, the gradients of the gathered rows). The first row with an index has the
/// sum of all rows with it, and the others are 0.
struct GatheredMatMulGrad {
  static constexpr auto name = "gathered_matmul_grad";
  static constexpr auto effect = Effect::pure;
  static Specs infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

// The rewrite rules that record these two ops.
void fuse_gather(detail::GraphEditor& editor, const detail::Node& node);
void fuse_gather_grad(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
