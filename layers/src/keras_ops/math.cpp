// Keras's elementwise ops, reductions and products.

#include <lamina/graph/network_ops.h>
#include <lamina/layers/activations.h>

#include <cmath>
#include <numbers>

#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Operand&, const Operand&);

Tensor as_bool(const Operand& x) { return ops::cast(x.tensor(), DType::boolean); }
Tensor ceil(const Tensor& x) { return -ops::floor(-x); }
Tensor activate(const char* name, const Tensor& x) { return ActivationFunction(name)(x); }

/// Halves go to the even neighbour.
Tensor rounded(const Tensor& x) {
  const Tensor up = ops::floor(x + 0.5);
  const Tensor is_odd_tie = ops::logical_and(ops::equal(up - x, 0.5), ops::not_equal(ops::floor(up / 2) * 2, up));
  return ops::where(is_odd_tie, up - 1, up);
}

/// In float64 for integers, which float32 would round.
Tensor floor_divide(const Operand& a, const Operand& b) {
  const DType dtype = (a + b).dtype();
  if (is_floating(dtype)) return ops::floor(a / b);
  return ops::cast(ops::floor(ops::cast(a.tensor(), DType::float64) / b), dtype);
}

Tensor divide_no_nan(const Operand& a, const Operand& b) {
  const Tensor is_zero = ops::equal(b, 0);
  return ops::where(is_zero, 0, a / ops::where(is_zero, 1, b));
}

Tensor power(const Operand& a, const Operand& b) {
  const DType dtype = (a + b).dtype();
  return is_floating(dtype) ? ops::power(a, b) : ops::cast(rounded(ops::power(a, b)), dtype);
}

void add_unary_ops(KerasOps& table) {
  const auto add = [&](const char* module, const char* name, Unary apply) {
    table[name] = {module, 1, {}, [=](const OpCall& call) { return apply(call.x()); }};
  };
  add("numpy", "Abs", ops::abs);
  add("numpy", "Absolute", ops::abs);
  add("numpy", "Ceil", ceil);
  add("numpy", "Copy", [](const Tensor& x) { return x; });
  add("numpy", "Cos", ops::cos);
  add("numpy", "Cosh", [](const Tensor& x) { return (ops::exp(x) + ops::exp(-x)) / 2; });
  add("numpy", "Exp", ops::exp);
  add("numpy", "Expm1", ops::expm1);
  add("numpy", "Floor", ops::floor);
  add("numpy", "Isnan", [](const Tensor& x) { return ops::not_equal(x, x); });
  add("numpy", "Log", ops::log);
  add("numpy", "Log10", [](const Tensor& x) { return ops::log(x) / std::numbers::ln10; });
  add("numpy", "Log1p", ops::log1p);
  add("numpy", "Log2", [](const Tensor& x) { return ops::log(x) / std::numbers::ln2; });
  add("numpy", "LogicalNot", ops::logical_not);
  add("numpy", "Negative", ops::negative);
  add("numpy", "Reciprocal", [](const Tensor& x) { return 1 / x; });
  add("numpy", "Sign", ops::sign);
  add("numpy", "Sin", ops::sin);
  add("numpy", "Sinh", [](const Tensor& x) { return (ops::expm1(x) - ops::expm1(-x)) / 2; });
  add("numpy", "Sqrt", ops::sqrt);
  add("numpy", "Square", ops::square);
  add("numpy", "Tan", [](const Tensor& x) { return ops::sin(x) / ops::cos(x); });
  add("numpy", "Tanh", ops::tanh);
  add("math", "Erf", ops::erf);
  add("math", "Rsqrt", ops::rsqrt);
  add("core", "StopGradient", ops::stop_gradient);
  table["Round"] = {"numpy", 1, {{"decimals", 0}}, [](const OpCall& call) {
                      const double scale = std::pow(10.0, call.integer("decimals"));
                      return rounded(call.x() * scale) / scale;
                    }};
  table["Clip"] = {"numpy", 1, {{"x_min", {}}, {"x_max", {}}}, [](const OpCall& call) {
                     const Tensor x =
                         call.at("x_min").is_null() ? call.x() : ops::maximum(call.x(), call.real("x_min"));
                     return call.at("x_max").is_null() ? x : ops::minimum(x, call.real("x_max"));
                   }};
}

void add_binary_ops(KerasOps& table) {
  const auto add = [&](const char* name, Binary apply) {
    table[name] = {"numpy", 2, {}, [=](const OpCall& call) { return apply(call.x(), call.x(1)); }};
  };
  using Side = const Operand&;
  add("Add", ops::add);
  add("Divide", ops::divide);
  add("DivideNoNan", divide_no_nan);
  add("Equal", ops::equal);
  add("FloorDivide", floor_divide);
  add("Greater", [](Side a, Side b) { return a > b; });
  add("GreaterEqual", [](Side a, Side b) { return a >= b; });
  add("Less", ops::less);
  add("LessEqual", ops::less_equal);
  add("LogicalAnd", [](Side a, Side b) { return ops::logical_and(a.tensor(), b.tensor()); });
  add("LogicalOr", [](Side a, Side b) { return ops::logical_or(a.tensor(), b.tensor()); });
  add("LogicalXor", [](Side a, Side b) { return ops::not_equal(as_bool(a), as_bool(b)); });
  add("Maximum", ops::maximum);
  add("Minimum", ops::minimum);
  add("Mod", [](Side a, Side b) { return a - floor_divide(a, b) * b; });
  add("Multiply", ops::multiply);
  add("NotEqual", ops::not_equal);
  add("Power", power);
  add("Subtract", ops::subtract);
  add("TrueDivide", ops::divide);
  table["Where"] = {"numpy", 3, {}, [](const OpCall& call) { return ops::where(call.x(), call.x(1), call.x(2)); }};
}

Tensor gelu(const OpCall& call) {
  const Tensor& x = call.x();
  if (!call.at("approximate").as_bool()) return activate("gelu", x);
  return 0.5 * x * (1 + ops::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// `scale * (exp(x / width) - 1)` below zero.
Tensor exponential_unit(const Tensor& x, double scale, double width) {
  return ops::where(x > 0, x, scale * ops::expm1(ops::minimum(x, 0) / width));
}

void add_activation_ops(KerasOps& table) {
  const std::initializer_list<std::pair<const char*, const char*>> by_name = {{"HardSigmoid", "hard_sigmoid"},
                                                                              {"HardSilu", "hard_silu"},
                                                                              {"HardTanh", "hard_tanh"},
                                                                              {"LogSigmoid", "log_sigmoid"},
                                                                              {"Relu", "relu"},
                                                                              {"Relu6", "relu6"},
                                                                              {"Selu", "selu"},
                                                                              {"Sigmoid", "sigmoid"},
                                                                              {"Silu", "silu"},
                                                                              {"Softplus", "softplus"},
                                                                              {"Softsign", "softsign"}};
  for (const auto& names : by_name)
    table[names.first] = {"nn", 1, {}, [=](const OpCall& call) { return activate(names.second, call.x()); }};
  table["Gelu"] = {"nn", 1, {{"approximate", true}}, gelu};
  table["Elu"] = {
      "nn", 1, {{"alpha", 1.0}}, [](const OpCall& call) { return exponential_unit(call.x(), call.real("alpha"), 1); }};
  table["Celu"] = {"nn", 1, {{"alpha", 1.0}}, [](const OpCall& call) {
                     return exponential_unit(call.x(), call.real("alpha"), call.real("alpha"));
                   }};
  table["LeakyRelu"] = {"nn", 1, {{"negative_slope", 0.2}}, [](const OpCall& call) {
                          return ops::where(call.x() > 0, call.x(), call.x() * call.real("negative_slope"));
                        }};
  table["Softmax"] = {
      "nn", 1, {{"axis", -1}}, [](const OpCall& call) { return ops::softmax(call.x(), call.integer("axis")); }};
  table["LogSoftmax"] = {
      "nn", 1, {{"axis", -1}}, [](const OpCall& call) { return ops::log_softmax(call.x(), call.integer("axis")); }};
}

using Reduction = Tensor (*)(const Tensor&, const ops::ReduceOptions&);

Tensor logsumexp(const Tensor& x, const ops::ReduceOptions& over) {
  const Tensor largest = ops::stop_gradient(ops::max(x, {.axis = over.axis, .keepdims = true}));
  return ops::log(ops::sum(ops::exp(x - largest), over)) + ops::max(largest, over);
}

Tensor index_of_largest(const Tensor& x, const OpCall& call) {
  const int axis = call.integer("axis");
  const Tensor index = ops::argmax(x, axis);
  return call.at("keepdims").as_bool() ? ops::expand_dims(index, axis) : index;
}

Tensor vector_norm(const Tensor& x, const Config& order, const ops::ReduceOptions& over) {
  const double p = order.is_null() ? 2 : order.as_real();
  require(order.is_null() || over.axis.size() == 1, "a norm of order {} is supported along one axis only.", p);
  require(p >= 1, "a norm's order must be at least 1, got {}.", p);
  if (std::isinf(p)) return ops::max(ops::abs(x), over);
  if (p == 2) return ops::sqrt(ops::sum(ops::square(x), over));
  return ops::power(ops::sum(ops::power(ops::abs(x), p), over), 1 / p);
}

Tensor normalize(const OpCall& call) {
  const ops::ReduceOptions over = {.axis = call.integers("axis"), .keepdims = true};
  const double epsilon = call.at("epsilon").is_null() ? 1e-7 : call.real("epsilon");
  if (call.real("order") != 2) return call.x() / ops::maximum(vector_norm(call.x(), call.at("order"), over), epsilon);
  return call.x() * ops::rsqrt(ops::maximum(ops::sum(ops::square(call.x()), over), epsilon * epsilon));
}

/// Each place sums those up to it, which takes time in the square of the length and allows a length that is open.
Tensor cumulative_sum(const OpCall& call) {
  const bool is_flat = call.at("axis").is_null();
  const int axis = is_flat ? 0 : call.integer("axis");
  const Tensor x = is_flat ? ops::reshape(call.x(), {-1}) : ops::moveaxis(call.x(), axis, -1);
  const Tensor places = ops::arange(x.shape().back()), counts = ops::expand_dims(places, -1) <= places;
  // A product is much faster, and for counts it is exact.
  const Tensor sums =
      x.dtype() == DType::boolean && x.rank() > 1
          ? ops::cast(ops::matmul(ops::cast(x, DType::float32), ops::cast(counts, DType::float32)), DType::int32)
          : ops::sum(ops::where(counts, ops::expand_dims(x, -1), 0), {.axis = -2});
  return ops::moveaxis(sums, -1, axis);
}

void add_reductions(KerasOps& table) {
  const std::vector<Config::Entry> over = {{"axis", {}}, {"keepdims", false}};
  const auto add = [&](const char* name, Reduction apply) -> KerasOp& {
    return table[name] = {"numpy", 1, over, [=](const OpCall& call) { return apply(call.x(), call.reduction()); }};
  };
  using Over = const ops::ReduceOptions&;
  add("All", [](const Tensor& x, Over axes) { return ops::min(as_bool(x), axes); });
  add("Amax", ops::max);
  add("Amin", ops::min);
  add("Any", [](const Tensor& x, Over axes) { return ops::max(as_bool(x), axes); });
  add("Logsumexp", logsumexp).module = "math";
  add("Mean", ops::mean);
  add("Std", [](const Tensor& x, Over axes) { return ops::sqrt(ops::var(x, axes)); });
  add("Sum", ops::sum);
  add("Var", ops::var);
  for (KerasOp* op : {&add("Max", ops::max), &add("Min", ops::min)}) {
    op->arguments.emplace_back("initial", Config());
    op->unsupported = {"initial"};
  }
  table["Argmax"] = {"numpy", 1, over, [](const OpCall& call) { return index_of_largest(call.x(), call); }};
  table["Argmin"] = {"numpy", 1, over, [](const OpCall& call) { return index_of_largest(-call.x(), call); }};
  table["Cumsum"] = {"numpy", 1, {{"axis", {}}, {"dtype", {}}}, cumulative_sum, {"dtype"}};
  table["Norm"] = {"linalg", 1, {{"ord", {}}, over[0], over[1]}, [](const OpCall& call) {
                     return vector_norm(call.x(), call.at("ord"), call.reduction());
                   }};
  table["Normalize"] = {"nn", 1, {{"axis", -1}, {"order", 2}, {"epsilon", {}}}, normalize};
}

/// NumPy's: a vector counts as a row or a column, and the leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0, "it takes no scalars.");
  if (b.rank() == 1) return ops::squeeze(matmul(a, ops::expand_dims(b, -1)), -1);
  if (a.rank() == 1) return ops::squeeze(matmul(ops::expand_dims(a, 0), b), -2);
  if (b.rank() == 2) return ops::matmul(a, b);
  Shape left = a.shape(), right = b.shape();
  const size_t rank = std::max(left.size(), right.size());
  left.insert(left.begin(), rank - left.size(), 1);
  right.insert(right.begin(), rank - right.size(), 1);
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (left[axis] == 1) left[axis] = right[axis];
    if (right[axis] == 1) right[axis] = left[axis];
  }
  return ops::matmul(ops::broadcast_to(a, left), ops::broadcast_to(b, right));
}

}  // namespace

void add_math_ops(KerasOps& table) {
  add_unary_ops(table);
  add_binary_ops(table);
  add_activation_ops(table);
  add_reductions(table);
  table["Matmul"] = {"numpy", 2, {}, [](const OpCall& call) { return matmul(call.x(), call.x(1)); }};
  table["Einsum"] = {"numpy", 2, {{"subscripts", {}}}, [](const OpCall& call) {
                       return ops::einsum(call.at("subscripts").as_text(), call.x(), call.x(1));
                     }};
  table["Dot"] = {"numpy", 2, {}, [](const OpCall& call) {
                    require(call.x(1).rank() <= 2, "it is supported for a second input of rank 1 or 2 only.");
                    return matmul(call.x(), call.x(1));
                  }};
}

}  // namespace lamina::detail
