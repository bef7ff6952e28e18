#include "distributed/combine.h"

#include <lamina/graph/processes.h>

#include "distributed/bucket.h"

namespace lamina::prim {

Spec Combine::infer(const Specs& inputs) {
  require(inputs.at(0).shape.known(),
          "replica_mean needs a shape that is the same on all ranks, got {}. Take the mean over the rows first.",
          inputs[0].shape);
  return inputs[0];
}

Tensors Combine::decompose(const Tensors& inputs) const {
  Tensor token = detail::Bucket::first_token();
  return detail::Bucket({term(inputs)}, token).finish(token);
}

Tensor Combine::term(const Tensors& inputs) const {
  const Tensor &x = inputs[0], &share = inputs[1];
  // The first rank always has rows.
  if (aggregation == Aggregation::first_replica) return ops::where(share > (process_rank() == 0 ? 0 : 1), x, 0);
  // A product with 0 would let NaN through.
  return ops::where(share > 0, aggregation == Aggregation::mean ? x * ops::cast(share, x.dtype()) : x, 0);
}

}  // namespace lamina::prim
