#pragma once

#include <lamina/graph/op.h>

#include "compiler/editor.h"

namespace lamina::cpu {

/// `product`, one of whose first two inputs is expected to hold many zeros, as a ReLU leaves them in both directions.
/// It is a matmul of two matrices, or a convolution of 1×1 kernels or its kernel's gradient, fused or not.
struct SkipZeros {
  static constexpr auto name = "product_skipping_zeros";
  static constexpr auto effect = Effect::pure;
  Specs infer(const Specs& inputs) const { return product->infer(inputs); }
  Tensors decompose(const Tensors& inputs) const { return record_op(product, inputs); }

  OpPtr product;
  size_t sparse_input = 0;
};

/// The rewrite rule that records SkipZeros.
void skip_zeros(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
