#include "ops/gelu.h"

#include <lamina/graph/network_ops.h>

#include <numbers>

#include "ops/composites.h"
#include "ops/promote.h"

namespace lamina {
namespace prim {
namespace {

Tensor share_below(const Tensor& x) { return (ops::erf(x * (1 / std::numbers::sqrt2)) + 1) * 0.5; }

}  // namespace

Tensors Gelu::vjp(const Backward& backward) { return record(GeluGrad{}, {backward.x(), backward.dy()}); }
Tensors Gelu::decompose(const Tensors& inputs) { return {inputs[0] * share_below(inputs[0])}; }

Tensors GeluGrad::decompose(const Tensors& inputs) {
  const Tensor& x = inputs[0];
  const Tensor density = ops::exp(ops::square(x) * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return {inputs[1] * (share_below(x) + x * density)};
}

}  // namespace prim

Tensor detail::gelu(const Tensor& x) { return record(prim::Gelu{}, prim::promote_to_float({x})); }

}  // namespace lamina
