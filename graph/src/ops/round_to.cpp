#include "ops/round_to.h"

#include <lamina/graph/ops.h>

#include "ops/checks.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace lamina {

Spec prim::RoundTo::infer(const Specs& inputs) {
  require_count(inputs, 1, name);
  require(inputs[0].dtype == DType::float32, "{} needs float32, got {}.", name, inputs[0]);
  return inputs[0];
}

Tensors prim::RoundTo::vjp(const Backward& backward) const { return record(*this, {backward.dy()}); }

Tensors prim::RoundTo::decompose(const Tensors& inputs) const {
  return {ops::cast(ops::cast(inputs[0], dtype_named(format)), DType::float32)};
}

bool prim::takes_low_precision(const Op& op, const Tensors& inputs) {
  const bool is_product =
      op.as<MatMul>() || op.as<Conv>() || op.as<ConvTranspose>() || op.as<ConvInputGrad>() || op.as<ConvKernelGrad>();
  return is_product && !inputs.empty() && inputs[0].dtype() == DType::float32;
}

namespace detail {

Tensor rounded(const Tensor& x, Precision precision) {
  if (precision == Precision::full || x.dtype() != DType::float32) return x;
  return record(prim::RoundTo{precision == Precision::float16 ? "float16" : "bfloat16"}, {x});
}

}  // namespace detail
}  // namespace lamina
