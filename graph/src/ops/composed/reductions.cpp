// Reductions and running sums that are composed of other ops.

#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>

#include <algorithm>
#include <cmath>

#include "ops/along_last.h"
#include "ops/checks.h"
#include "ops/composed/calls.h"
#include "ops/places.h"
#include "ops/promote.h"

namespace lamina::ops {
namespace {

using Reduction = Tensor (*)(const Tensor&, const ReduceOptions&);

Tensor reduction_call(const char* function, const char* keras_class, const Tensor& x, const ReduceOptions& over,
                      Reduction reduce) {
  return prim::unary_call(function, keras_class,
                          {{"axis", prim::one_or_several(over.axis)}, {"keepdims", over.keepdims}}, x,
                          [=](const Tensor& v) { return reduce(v, over); });
}

bool reduces_no_values(const Tensor& x, const ReduceOptions& over) {
  return std::ranges::any_of(prim::axes_or_all(x.shape(), over.axis),
                             [&](int64_t axis) { return x.shape()[axis] == 0; });
}

/// Multiplies neighbours until one value is left. Unlike a quotient by each value, its derivatives are right at zeros.
Tensor product_of_rows(Tensor x) {
  // This many halvings bring any length that is still open down to 1.
  constexpr int most_halvings = 32;
  Shape column = x.shape();
  column.back() = 1;
  const Tensor one = ones(column, x.dtype());
  if (compatible(x.shape().back(), 0)) x = concatenate({x, one}, -1);
  for (int level = 0; x.shape().back() != 1 && (x.shape().back().known() || level < most_halvings); ++level) {
    if (!x.shape().back().known() || x.shape().back() % 2 != 0) x = concatenate({x, one}, -1);
    x = slice(x, {.axis = -1, .stop = -1, .step = 2}) * slice(x, {.axis = -1, .start = 1, .step = 2});
  }
  return reshape(x, prim::without_last(column));
}

Tensor product_over(const Tensor& x, const ReduceOptions& over) {
  Ints axes = prim::axes_or_all(x.shape(), over.axis);
  std::ranges::sort(axes, std::greater());
  Tensor product = prim::promote({x}, DType::int32)[0];
  for (const int64_t each : axes) {
    const auto axis = static_cast<int>(each);
    product = product_of_rows(moveaxis(product, axis, -1));
    if (over.keepdims) product = expand_dims(product, axis);
  }
  return product;
}

Tensor log_of_summed_exponentials(const Tensor& given, const ReduceOptions& over) {
  const Tensor x = prim::promote_to_float({given})[0];
  if (reduces_no_values(x, over)) return log(sum(x, over));
  const Tensor largest = stop_gradient(max(x, {.axis = over.axis, .keepdims = true}));
  // An infinite shift would make NaN of a row that is all minus infinity.
  const Tensor shift = where(isfinite(largest), largest, 0);
  return log(sum(exp(x - shift), over)) + max(shift, over);
}

}  // namespace

Tensor argmin(const Tensor& x, int axis) {
  return prim::unary_call("argmin", "Argmin", {{"axis", axis}}, x, [=](const Tensor& v) {
    require(v.shape()[v.shape().axis(axis)] != 0, "argmin needs values along its axis, got shape {}.", v.shape());
    // -1 - v reverses the order of integers without overflow.
    return argmax(is_floating(v.dtype()) ? -v : -1 - v, axis);
  });
}

// These count, since a maximum needs at least one value.
Tensor all(const Tensor& x, const ReduceOptions& options) {
  return reduction_call("all", "All", x, options,
                        [](const Tensor& v, const ReduceOptions& over) { return equal(sum(logical_not(v), over), 0); });
}

Tensor any(const Tensor& x, const ReduceOptions& options) {
  return reduction_call("any", "Any", x, options, [](const Tensor& v, const ReduceOptions& over) {
    return cast(sum(cast(v, DType::boolean), over), DType::boolean);
  });
}

Tensor prod(const Tensor& x, const ReduceOptions& options) {
  return reduction_call("prod", "Prod", x, options, product_over);
}

Tensor std(const Tensor& x, const ReduceOptions& options) {
  return reduction_call("std", "Std", x, options,
                        [](const Tensor& v, const ReduceOptions& over) { return sqrt(var(v, over)); });
}

Tensor logsumexp(const Tensor& x, const ReduceOptions& options) {
  return reduction_call("logsumexp", "Logsumexp", x, options, log_of_summed_exponentials);
}

Tensor cumsum(const Tensor& x, std::optional<int> axis) {
  return prim::unary_call("cumsum", "Cumsum", {{"axis", write_value(axis)}}, x, [=](const Tensor& v) {
    const Tensor rows = axis ? moveaxis(v, *axis, -1) : prim::flattened(v);
    return moveaxis(record(prim::CumulativeSum{}, prim::promote({rows}, DType::int32)), -1, axis.value_or(0));
  });
}

Tensor norm(const Tensor& x, const NormOptions& options) {
  const ReduceOptions over = {options.axis, options.keepdims};
  const double p = options.ord.value_or(2);
  require(!options.ord || prim::axes_or_all(x.shape(), over.axis).size() == 1,
          "a norm of order {} is supported along one axis only.", p);
  require(p >= 1, "a norm's order must be at least 1, got {}.", p);
  // A file holds these ops themselves, since Keras on JAX cannot run a file's Norm along an axis.
  const Tensor v = prim::promote_to_float({x})[0];
  if (std::isinf(p)) return max(abs(v), over);
  if (p == 2) return sqrt(sum(square(v), over));
  return p == 1 ? sum(abs(v), over) : power(sum(power(abs(v), p), over), 1 / p);
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  const auto normalized = [=](const Tensor& given) {
    const Tensor v = prim::promote_to_float({given})[0];
    if (options.order != 2)
      return v / maximum(norm(v, {.ord = options.order, .axis = options.axis, .keepdims = true}), options.epsilon);
    // The root comes last, so that the gradient is finite at a vector of zeros.
    const Tensor squares = sum(square(v), {.axis = options.axis, .keepdims = true});
    return v * rsqrt(maximum(squares, options.epsilon * options.epsilon));
  };
  // Keras's op takes only a whole order.
  if (options.order != std::trunc(options.order) || std::abs(options.order) > INT32_MAX) return normalized(x);
  const auto order = static_cast<int>(options.order);
  return prim::unary_call(
      "normalize", "Normalize",
      {{"axis", prim::one_or_several(options.axis)}, {"order", order}, {"epsilon", options.epsilon}}, x, normalized);
}

}  // namespace lamina::ops
