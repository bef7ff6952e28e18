#pragma once

#include <lamina/graph/op.h>

#include <vector>

#include "compiler/editor.h"

namespace lamina::cpu {

/// `product`, one of whose first two inputs may hold many zeros, as a ReLU leaves them in both directions. It is a
/// matmul of two matrices, or a convolution of 1×1 kernels or its kernel's gradient, fused or not. Each run samples
/// these inputs, and skips the zeros of one of them if that is faster than the dense product.
struct SkipZeros {
  static constexpr auto name = "product_skipping_zeros";
  static constexpr auto effect = Effect::pure;
  Specs infer(const Specs& inputs) const { return product->infer(inputs); }
  Tensors decompose(const Tensors& inputs) const { return record_op(product, inputs); }

  OpPtr product;
  /// The inputs that are worth sampling.
  std::vector<size_t> sparse_inputs = {0};
};

/// The rewrite rule that reads the backward mask of a ReLU and its dropout from their output's zeros.
void gate_by_dropped(detail::GraphEditor& editor, const detail::Node& node);
/// The rewrite rule that records SkipZeros.
void skip_zeros(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
