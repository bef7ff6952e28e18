// The public face of the elementwise ops: promotion, and the functions that are composed of others.

#include <lamina/graph/network_ops.h>

#include "ops/composites.h"
#include "ops/elementwise.h"
#include "ops/promote.h"

namespace lamina {

using prim::promote;
using prim::promote_to_float;

namespace {

template <class Definition>
Tensor float_function(const Tensor& x) {
  const Tensors floats = promote_to_float({x});
  Tensor y = record(Definition{}, floats);
  if constexpr (std::same_as<Definition, prim::Sigmoid>) return detail::with_logits(y, floats[0], Definition::name);
  return y;
}

}  // namespace

namespace ops {

Tensor cast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : Tensor(record(prim::Cast{dtype}, {x})); }
Tensor stop_gradient(const Tensor& x) { return record(prim::StopGradient{}, {x}); }
Tensor negative(const Tensor& x) { return record(prim::Negative{}, {x}); }
Tensor abs(const Tensor& x) { return record(prim::Abs{}, {x}); }
Tensor sign(const Tensor& x) { return record(prim::Sign{}, {x}); }
Tensor relu(const Tensor& x) { return record(prim::Relu{}, {x}); }
Tensor square(const Tensor& x) { return multiply(x, x); }

#define LAMINA_DEFINE(Name, text, ...) \
  Tensor text(const Tensor& x) { return float_function<prim::Name>(x); }
LAMINA_FLOAT_FUNCTIONS(LAMINA_DEFINE)
#undef LAMINA_DEFINE

Tensor add(const Operand& a, const Operand& b) { return record(prim::Add{}, promote({a, b}, DType::int32)); }
Tensor subtract(const Operand& a, const Operand& b) { return record(prim::Subtract{}, promote({a, b}, DType::int32)); }
Tensor multiply(const Operand& a, const Operand& b) { return record(prim::Multiply{}, promote({a, b}, DType::int32)); }
Tensor divide(const Operand& a, const Operand& b) { return record(prim::Divide{}, promote_to_float({a, b})); }
Tensor power(const Operand& a, const Operand& b) { return record(prim::Power{}, promote_to_float({a, b})); }
Tensor maximum(const Operand& a, const Operand& b) { return record(prim::Maximum{}, promote({a, b})); }
Tensor minimum(const Operand& a, const Operand& b) { return record(prim::Minimum{}, promote({a, b})); }
Tensor clip(const Tensor& x, const Operand& low, const Operand& high) { return minimum(maximum(x, low), high); }
Tensor equal(const Operand& a, const Operand& b) { return record(prim::Equal{}, promote({a, b})); }
Tensor not_equal(const Operand& a, const Operand& b) { return logical_not(equal(a, b)); }
Tensor less(const Operand& a, const Operand& b) { return record(prim::Less{}, promote({a, b})); }
Tensor less_equal(const Operand& a, const Operand& b) { return record(prim::LessEqual{}, promote({a, b})); }
Tensor logical_and(const Tensor& a, const Tensor& b) {
  return minimum(cast(a, DType::boolean), cast(b, DType::boolean));
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return maximum(cast(a, DType::boolean), cast(b, DType::boolean));
}
Tensor logical_not(const Tensor& x) { return equal(cast(x, DType::boolean), tensor(0, DType::boolean)); }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const Tensors values = promote({if_true, if_false});
  return record(prim::Where{}, {cast(condition, DType::boolean), values[0], values[1]});
}

}  // namespace ops

Tensor operator-(const Tensor& x) { return ops::negative(x); }
Tensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return ops::subtract(a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return ops::multiply(a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return ops::divide(a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return ops::less(a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return ops::less_equal(a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return ops::less(b, a); }
Tensor operator>=(const Operand& a, const Operand& b) { return ops::less_equal(b, a); }

}  // namespace lamina
