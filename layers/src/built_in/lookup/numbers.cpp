#include "built_in/lookup/numbers.h"

#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/rows.h>

namespace lamina::detail {

Tensor place_in_table(const Tensor& table, const Tensor& keys) {
  Tensor place = ops::zeros(keys.shape(), DType::int32);
  for (int64_t step = table.shape()[0] / 2; step > 0; step /= 2) {
    const Tensor further = place + static_cast<double>(step);
    place = ops::where(keys < ops::gather(table, further), place, further);
  }
  return place;
}

Tensor count_numbers(const Tensor& numbers, int64_t width, const Tensor& weights) {
  const OriginScope origin(Origin::Kind::function, counting_by_row);
  const Dim rows = numbers.shape()[0];
  // Gathering refuses a number that is too large, and would count for the next row.
  const Tensor checked = ops::gather(ops::arange(width), ops::maximum(numbers, 0));
  const Tensor places = checked + ops::expand_dims(ops::arange(rows), -1) * static_cast<double>(width);
  const Tensor amounts =
      weights.defined() ? ops::where(numbers >= 0, weights, 0) : ops::cast(numbers >= 0, DType::float32);
  // Adding at indices is the gradient of gathering, which needs no (batch, tokens, width) array in between.
  const GradientTape tape;
  const Tensor counts = ops::reshape(ops::zeros({rows, width}, amounts.dtype()), {-1});
  return ops::reshape(tape.gradient(ops::gather(counts, places), counts, {.output_gradients = {amounts}}),
                      {rows, width});
}

Tensor encode_numbers(const Tensor& numbers, const std::string& mode, int64_t width) {
  if (mode == "one_hot")
    return ops::one_hot(numbers.rank() > 1 && numbers.shape().back() == 1 ? ops::squeeze(numbers, -1) : numbers, width);
  require(numbers.rank() == 2, "the 'output_mode' '{}' needs inputs of shape (batch, tokens), got {}.", mode,
          numbers.shape());
  const Tensor counts = count_numbers(numbers, width);
  return mode == "multi_hot" ? ops::minimum(counts, 1) : counts;
}

}  // namespace lamina::detail
