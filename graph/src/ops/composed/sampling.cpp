// Draws of whole numbers, classes and orders. All follow from uniform draws, so every backend makes the same.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/random.h>

#include <bit>

#include "ir/symbolic_graph.h"
#include "ops/promote.h"

namespace lamina::random {
namespace {

/// A uniform float32 is one of this many numbers.
constexpr double uniform_steps = 0x1p24;

Tensor uniform_step(const Shape& shape, const SeedGenerator& seed) {
  return ops::cast(uniform(shape, seed) * uniform_steps, DType::int64);
}

/// Whole numbers below 2⁴⁸, of which two are hardly ever equal.
Tensor fine_step(const Shape& shape, const SeedGenerator& seed) {
  const Tensor high = uniform_step(shape, seed);
  return high * uniform_steps + uniform_step(shape, seed);
}

void require_values(const Tensor& x, const char* function) {
  require(!detail::any_in_symbolic_graph({x}),
          "random::{} draws anew at each call, so it can take a tensor that comes from an Input only inside a layer.",
          function);
}

/// How many of each row's rising `bounds` are at most each of its `targets`, by binary search. The last bound is more.
Tensor count_at_most(const Tensor& bounds, const Tensor& targets) {
  const Dim length = bounds.shape().back();
  const Tensor last = ops::size(bounds, -1) - 1;
  Tensor count = ops::zeros_like(targets);
  for (uint64_t step = std::bit_floor<uint64_t>(length.known() ? length - 1 : INT32_MAX); step > 0; step /= 2) {
    const Tensor further = count + static_cast<double>(step);
    const Tensor bound = ops::take_along_axis(bounds, ops::minimum(further - 1, last), -1);
    count = ops::where(bound <= targets, further, count);
  }
  return ops::cast(count, DType::int32);
}

}  // namespace

Tensor randint(const Shape& shape, int64_t low, int64_t high, const SeedGenerator& seed) {
  require(low < high && low >= INT32_MIN && high <= int64_t{INT32_MAX} + 1,
          "randint needs a 'low' below its 'high', and numbers that int32 holds, got {} and {}.", low, high);
  const auto count = static_cast<double>(high - low);
  // One draw is spread evenly enough over few numbers, and spares the slow float64.
  constexpr double few = 1024;
  const Tensor offsets = count <= few ? uniform(shape, seed) * count
                                      : ops::cast(fine_step(shape, seed), DType::float64) * (count * 0x1p-48);
  return ops::cast(ops::cast(offsets, DType::int64) + static_cast<double>(low), DType::int32);
}

Tensor categorical(const Tensor& logits, int64_t num_samples, const SeedGenerator& seed) {
  require_values(logits, "categorical");
  require(logits.rank() > 0 && logits.shape().back() != 0, "categorical needs logits of shape (…, classes), got {}.",
          logits.shape());
  require(num_samples >= 0, "categorical needs a number of samples of at least 0, got {}.", num_samples);
  Shape shape = logits.shape();
  shape.back() = num_samples;
  // The shares are integers, whose sums are exact in any order, so a class without a share gets no draw.
  const Tensor shares = ops::cast(ops::softmax(prim::promote_to_float({logits})[0]) * 0x1p38, DType::int64);
  const Tensor bounds = ops::cumsum(shares, -1), total = ops::slice(bounds, {.axis = -1, .start = -1});
  const Tensor classes = count_at_most(bounds * uniform_steps, uniform_step(shape, seed) * total);
  // A row with NaN or infinity, or without a finite logit, has no shares. Keras gives its largest logit.
  return ops::reshape(ops::where(total > 0, classes, ops::expand_dims(ops::argmax(logits), -1)), shape);
}

Tensor shuffle(const Tensor& x, const SeedGenerator& seed, int axis) {
  require_values(x, "shuffle");
  return ops::take(x, ops::argsort(fine_step({x.shape()[x.shape().axis(axis)]}, seed)), axis);
}

}  // namespace lamina::random
