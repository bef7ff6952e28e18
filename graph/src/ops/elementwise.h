#pragma once

// NaN goes through all of these, relu, maximum and minimum included. Integers wrap around.

#include <lamina/graph/op.h>

#include "ops/float_functions.h"

namespace lamina::prim {

/// NumPy's broadcasting. `op` is for the error.
Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view op);

struct Pure {
  static constexpr auto effect = Effect::pure;
};

/// An op on one operand of any numeric type.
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

// ROW(struct, base, name, cost). On bool, maximum and minimum are `or` and `and`. relu_grad is (y, dy) -> y <= 0 ? 0 :
// dy, where y is relu's output. The cost is that of `ElementwiseFacts`.
#define LAMINA_ARITHMETIC_OPS(ROW)    \
  ROW(Negative, Unary, negative, 1)   \
  ROW(Abs, Unary, abs, 1)             \
  ROW(Sign, Unary, sign, 1)           \
  ROW(Relu, Unary, relu, 1)           \
  ROW(Add, Binary, add, 1)            \
  ROW(Subtract, Binary, subtract, 1)  \
  ROW(Multiply, Binary, multiply, 1)  \
  ROW(Maximum, Binary, maximum, 1)    \
  ROW(Minimum, Binary, minimum, 1)    \
  ROW(Divide, FloatBinary, divide, 8) \
  ROW(Power, FloatBinary, power, 70)  \
  ROW(ReluGrad, FloatBinary, relu_grad, 1)

#define LAMINA_DECLARE(Name, Base, text, cost)    \
  struct Name : Base {                            \
    static constexpr auto name = #text;           \
    static Tensors vjp(const Backward& backward); \
  };
LAMINA_ARITHMETIC_OPS(LAMINA_DECLARE)
#undef LAMINA_DECLARE

#define LAMINA_DECLARE(Name, text, cost, low, high, formula, gradient) \
  struct Name : FloatUnary {                                           \
    static constexpr auto name = #text;                                \
    template <std::floating_point Number>                              \
    Number operator()(Number x) const {                                \
      return formula;                                                  \
    }                                                                  \
    static Tensors vjp(const Backward& backward);                      \
  };
LAMINA_FLOAT_FUNCTIONS(LAMINA_DECLARE)
#undef LAMINA_DECLARE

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

/// Converts to `dtype`, by the rules of detail::convert_elements.
struct Cast {
  static constexpr auto name = "cast";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((DType, dtype, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
};

/// Passes its input on, and no gradient back. It needs no kernel.
struct StopGradient : Pure {
  static constexpr auto name = "stop_gradient";
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
  static Tensors decompose(const Tensors& inputs);
};

void add_elementwise_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
