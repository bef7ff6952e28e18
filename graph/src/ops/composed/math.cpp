// Functions of each value, and products, that are composed of other ops.

#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>

#include <cmath>
#include <numbers>

#include "ops/composed/calls.h"
#include "ops/promote.h"

namespace lamina::ops {
namespace {

/// Adding a half first would round too, and move the odd numbers from 2²³ on.
Tensor nearest_whole(const Tensor& x) {
  const Tensor down = floor(x), fraction = x - down, is_odd = not_equal(floor(down * 0.5) * 2, down);
  return where(where(is_odd, fraction >= 0.5, fraction > 0.5), down + 1, down);
}

/// In float32, 1 / 0.1 would round up to 10, though 0.1 is a little more than a tenth.
Tensor wide_quotient(const Tensor& a, const Tensor& b) { return floor(cast(a, DType::float64) / b); }

/// `a` and `b` have one type.
Tensor whole_quotient(const Tensor& a, const Tensor& b) {
  Tensor quotient = cast(wide_quotient(a, b), a.dtype());
  if (a.dtype() != DType::int64) return quotient;
  // float64 lacks the last 11 bits of an int64, but the remainder of that estimate is exact.
  quotient += cast(wide_quotient(a - quotient * b, b), DType::int64);
  return quotient - cast(sign(a - quotient * b) * sign(b) < 0, DType::int64);
}

/// As in NumPy, an integer divided by 0 gives 0, and so does its remainder.
Tensor quotient_of(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? whole_quotient(a, b) : where(equal(b, 0), 0, whole_quotient(a, b));
}

Tensor remainder_of(const Tensor& a, const Tensor& b) {
  if (!is_floating(a.dtype())) return where(equal(b, 0), 0, a - whole_quotient(a, b) * b);
  // A quotient of 0 would make NaN of an infinite `b`.
  const Tensor quotient = wide_quotient(a, b);
  return cast(a - where(equal(quotient, 0), 0, quotient * b), a.dtype());
}

Tensor binary_call(const char* function, const char* keras_class, const Operand& a, const Operand& b,
                   Tensor (*apply)(const Tensor&, const Tensor&)) {
  return prim::keras_call(function, keras_class, {}, prim::promote({a, b}, DType::int32),
                          [apply](const Tensors& inputs) { return apply(inputs[0], inputs[1]); });
}

}  // namespace

using prim::unary_call;

Tensor greater(const Operand& a, const Operand& b) { return less(b, a); }
Tensor greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return not_equal(cast(a, DType::boolean), cast(b, DType::boolean));
}

Tensor ceil(const Tensor& x) {
  return unary_call("ceil", "Ceil", {}, x, [](const Tensor& v) { return -floor(-prim::promote_to_float({v})[0]); });
}

Tensor round(const Tensor& x, int decimals) {
  return unary_call("round", "Round", {{"decimals", decimals}}, x, [=](const Tensor& v) {
    const double scale = std::pow(10.0, std::abs(decimals));
    if (decimals >= 0 && !is_floating(v.dtype())) return v;
    if (decimals >= 0) return decimals == 0 ? nearest_whole(v) : nearest_whole(v * scale) / scale;
    if (is_floating(v.dtype())) return nearest_whole(v / scale) * scale;
    return cast(nearest_whole(cast(v, DType::float64) / scale) * scale, v.dtype());
  });
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor log2(const Tensor& x) { return log(x) / std::numbers::ln2; }
Tensor log10(const Tensor& x) { return log(x) / std::numbers::ln10; }
Tensor tan(const Tensor& x) { return sin(x) / cos(x); }

Tensor sinh(const Tensor& x) {
  const Tensor real = prim::promote_to_float({x})[0];
  return (expm1(real) - expm1(-real)) / 2;
}

Tensor cosh(const Tensor& x) {
  const Tensor real = prim::promote_to_float({x})[0];
  return (exp(real) + exp(-real)) / 2;
}

Tensor isnan(const Tensor& x) {
  return unary_call("isnan", "Isnan", {}, x, [](const Tensor& v) { return not_equal(v, v); });
}

Tensor isinf(const Tensor& x) {
  return unary_call("isinf", "Isinf", {}, x,
                    [](const Tensor& v) { return equal(abs(prim::promote_to_float({v})[0]), HUGE_VAL); });
}

Tensor isfinite(const Tensor& x) {
  return unary_call("isfinite", "Isfinite", {}, x,
                    [](const Tensor& v) { return abs(prim::promote_to_float({v})[0]) < HUGE_VAL; });
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  return binary_call("floor_divide", "FloorDivide", a, b, quotient_of);
}

Tensor mod(const Operand& a, const Operand& b) { return binary_call("mod", "Mod", a, b, remainder_of); }

Tensor divide_no_nan(const Operand& a, const Operand& b) {
  return binary_call("divide_no_nan", "DivideNoNan", a, b, [](const Tensor& top, const Tensor& bottom) {
    const Tensor is_zero = equal(bottom, 0);
    return where(is_zero, 0, top / where(is_zero, 1, bottom));
  });
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  require(b.rank() <= 2, "dot is supported for a second input of rank 1 or 2 only, got shape {}. Use einsum.",
          b.shape());
  return matmul(a, b);
}

}  // namespace lamina::ops
