#pragma once

// All these ops work over the last axis.

#include <lamina/graph/op.h>

#include "ops/composites.h"

namespace lamina::prim {

struct Softmax {
  static constexpr auto name = "softmax";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

/// (logits, labels) -> (-sum(labels * log_softmax(logits)), softmax(logits)). A label of 0 adds nothing, even at a
/// logit of minus infinity.
struct SoftmaxCrossEntropy {
  static constexpr auto name = "softmax_cross_entropy";
  static constexpr auto effect = Effect::pure;
  static Specs infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

/// (logits, int32 labels) -> (-log_softmax(logits) at the label, softmax(logits)). A kernel calls `check_label`.
struct SparseSoftmaxCrossEntropy {
  static constexpr auto name = "sparse_softmax_cross_entropy";
  static constexpr auto effect = Effect::pure;
  static Specs infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
};

/// (softmax, int32 labels, dloss) -> (softmax - one_hot(labels)) * dloss
struct SparseSoftmaxCrossEntropyGrad {
  static constexpr auto name = "sparse_softmax_cross_entropy_grad";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

inline void check_label(int64_t label, int64_t classes, int64_t row) {
  if (label >= 0 && label < classes) return;
  require(label != detail::unconvertible_index, "the label in row {} is not a whole number from 0 to {}.", row,
          classes - 1);
  refuse("the label in row {} is {}, but the {} classes are 0 to {}.", row, label, classes, classes - 1);
}

void add_softmax_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
