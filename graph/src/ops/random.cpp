#include "ops/random.h"

#include <lamina/graph/ops.h>

#include "ops/checks.h"

namespace lamina::prim {
namespace {

void require_key(const Spec& key) {
  require(key == Spec{{2}, DType::int64}, "a random draw needs a key from a SeedGenerator, got {}.", key);
}

}  // namespace

Spec RandomUniform::infer(const Specs& inputs) const {
  require_key(inputs.at(0));
  return {shape, DType::float32};
}

Spec Dropout::infer(const Specs& inputs) {
  require_count(inputs, 2, name);
  require(is_floating(inputs[0].dtype), "dropout needs floats, got {}.", inputs[0]);
  require_key(inputs[1]);
  return inputs[0];
}
Tensors Dropout::vjp(const Backward& backward) const { return record(*this, {backward.dy(), backward.x(1)}); }
Tensors Dropout::decompose(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor keeps = record(RandomUniform{x.shape()}, {inputs[1]})[0] >= rate;
  return {x * ops::where(keeps, tensor(1 / (1 - rate), x.dtype()), 0)};
}

void add_random_ops(Registry<OpPtr>& registry) { register_ops<RandomUniform, Dropout>(registry); }

}  // namespace lamina::prim
