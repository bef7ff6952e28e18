#include "backends/cpu/rules/fused_stored_products.h"

#include <lamina/graph/ops.h>

#include "backends/cpu/rules/rules.h"
#include "base/lists.h"
#include "ops/arrange.h"
#include "ops/composites.h"
#include "ops/gelu.h"

namespace lamina::cpu {

Spec Fused<prim::QuantizedMatMul>::infer(const Specs& inputs) const {
  return product.infer(detail::part(inputs, 0, 2 + scales));
}

Tensors Fused<prim::QuantizedMatMul>::decompose(const Tensors& inputs) const {
  const Tensor y = steps.apply(record(product, detail::part(inputs, 0, 2 + scales)), detail::part(inputs, scales));
  return {gelu ? detail::gelu(y) : y};
}

void fuse_gelu(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Gelu>(node) == nullptr) return;
  Tensor value = node.inputs[0];
  while (const Node* reshape = sole_producer<prim::Reshape>(editor, value)) value = reshape->inputs[0];
  const Node* producer = editor.use_count(value) == 1 ? editor.producer(value) : nullptr;
  auto fused = producer != nullptr ? as_fused<prim::QuantizedMatMul>(*producer->op) : std::nullopt;
  if (!fused || fused->gelu) return;
  fused->gelu = true;
  editor.replace(node.outputs[0], ops::reshape(record(*fused, producer->inputs), node.outputs[0].shape()));
}

}  // namespace lamina::cpu
