#pragma once

// NaN goes through all of these, relu, maximum and minimum included. Integers wrap around.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// NumPy's broadcasting. `op` is for the error.
Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view op);

struct Pure {
  static constexpr auto effect = Effect::pure;
};

/// Any numeric type.
struct Unary : Pure {
  static Spec infer(const Specs& inputs);
};
struct FloatUnary : Pure {
  static Spec infer(const Specs& inputs);
};
/// Two operands of one type, which broadcast.
struct Binary : Pure {
  static Spec infer(const Specs& inputs);
};
struct FloatBinary : Pure {
  static Spec infer(const Specs& inputs);
};
struct Comparison : Pure {
  static Spec infer(const Specs& inputs);
};

#define LAMINA_ELEMENTWISE_OP(Name, Base, text)   \
  struct Name : Base {                            \
    static constexpr auto name = text;            \
    static Tensors vjp(const Backward& backward); \
  }

LAMINA_ELEMENTWISE_OP(Negative, Unary, "negative");
LAMINA_ELEMENTWISE_OP(Abs, Unary, "abs");
LAMINA_ELEMENTWISE_OP(Sign, Unary, "sign");
LAMINA_ELEMENTWISE_OP(Relu, Unary, "relu");
LAMINA_ELEMENTWISE_OP(Floor, FloatUnary, "floor");
LAMINA_ELEMENTWISE_OP(Sqrt, FloatUnary, "sqrt");
LAMINA_ELEMENTWISE_OP(Rsqrt, FloatUnary, "rsqrt");
LAMINA_ELEMENTWISE_OP(Exp, FloatUnary, "exp");
LAMINA_ELEMENTWISE_OP(Expm1, FloatUnary, "expm1");
LAMINA_ELEMENTWISE_OP(Erf, FloatUnary, "erf");
LAMINA_ELEMENTWISE_OP(Log, FloatUnary, "log");
LAMINA_ELEMENTWISE_OP(Log1p, FloatUnary, "log1p");
LAMINA_ELEMENTWISE_OP(Sin, FloatUnary, "sin");
LAMINA_ELEMENTWISE_OP(Cos, FloatUnary, "cos");
LAMINA_ELEMENTWISE_OP(Tanh, FloatUnary, "tanh");
LAMINA_ELEMENTWISE_OP(Sigmoid, FloatUnary, "sigmoid");
LAMINA_ELEMENTWISE_OP(Softplus, FloatUnary, "softplus");
LAMINA_ELEMENTWISE_OP(Add, Binary, "add");
LAMINA_ELEMENTWISE_OP(Subtract, Binary, "subtract");
LAMINA_ELEMENTWISE_OP(Multiply, Binary, "multiply");
/// On bool, these two are `or` and `and`.
LAMINA_ELEMENTWISE_OP(Maximum, Binary, "maximum");
LAMINA_ELEMENTWISE_OP(Minimum, Binary, "minimum");
LAMINA_ELEMENTWISE_OP(Divide, FloatBinary, "divide");
LAMINA_ELEMENTWISE_OP(Power, FloatBinary, "power");
/// (y, dy) -> y <= 0 ? 0 : dy, where y is relu's output.
LAMINA_ELEMENTWISE_OP(ReluGrad, FloatBinary, "relu_grad");

#undef LAMINA_ELEMENTWISE_OP

struct Equal : Comparison {
  static constexpr auto name = "equal";
};
struct Less : Comparison {
  static constexpr auto name = "less";
};
struct LessEqual : Comparison {
  static constexpr auto name = "less_equal";
};

/// (bool condition, a, b), which all broadcast.
struct Where : Pure {
  static constexpr auto name = "where";
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
};

/// As detail::convert_elements.
struct Cast {
  static constexpr auto name = "cast";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((DType, dtype, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
};

/// Needs no kernel.
struct StopGradient : Pure {
  static constexpr auto name = "stop_gradient";
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

void add_elementwise_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
