// Keras's elementwise ops, reductions and products.

#include <lamina/graph/activation_ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>

#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

using Unary = Tensor (*)(const Tensor&);
using AlongAxis = Tensor (*)(const Tensor&, int);
using Binary = Tensor (*)(const Operand&, const Operand&);

/// Keras keeps integers, which `ops::power` makes floats.
Tensor power(const Operand& a, const Operand& b) {
  const DType dtype = (a + b).dtype();
  return is_floating(dtype) ? ops::power(a, b) : ops::cast(ops::round(ops::power(a, b)), dtype);
}

void add_unary_ops(KerasOps& table) {
  const auto add = [&](const char* module, const char* name, Unary apply) {
    table[name] = {module, 1, {}, [=](const StoredCall& call) { return apply(call.x()); }};
  };
  add("numpy", "Abs", ops::abs);
  add("numpy", "Absolute", ops::abs);
  add("numpy", "Ceil", ops::ceil);
  add("numpy", "Copy", ops::copy);
  add("numpy", "Cos", ops::cos);
  add("numpy", "Cosh", ops::cosh);
  add("numpy", "Exp", ops::exp);
  add("numpy", "Expm1", ops::expm1);
  add("numpy", "Floor", ops::floor);
  add("numpy", "Isfinite", ops::isfinite);
  add("numpy", "Isinf", ops::isinf);
  add("numpy", "Isnan", ops::isnan);
  add("numpy", "Log", ops::log);
  add("numpy", "Log10", ops::log10);
  add("numpy", "Log1p", ops::log1p);
  add("numpy", "Log2", ops::log2);
  add("numpy", "LogicalNot", ops::logical_not);
  add("numpy", "Negative", ops::negative);
  add("numpy", "Reciprocal", ops::reciprocal);
  add("numpy", "Sign", ops::sign);
  add("numpy", "Sin", ops::sin);
  add("numpy", "Sinh", ops::sinh);
  add("numpy", "Sqrt", ops::sqrt);
  add("numpy", "Square", ops::square);
  add("numpy", "Tan", ops::tan);
  add("numpy", "Tanh", ops::tanh);
  add("math", "Erf", ops::erf);
  add("math", "Rsqrt", ops::rsqrt);
  add("core", "StopGradient", ops::stop_gradient);
  table["Round"] = {"numpy", 1, {{"decimals", 0}}, [](const StoredCall& call) {
                      return ops::round(call.x(), call.integer("decimals"));
                    }};
  table["Clip"] = {"numpy", 1, {{"x_min", {}}, {"x_max", {}}}, [](const StoredCall& call) {
                     const Tensor x =
                         call.at("x_min").is_null() ? call.x() : ops::maximum(call.x(), call.real("x_min"));
                     return call.at("x_max").is_null() ? x : ops::minimum(x, call.real("x_max"));
                   }};
}

void add_binary_ops(KerasOps& table) {
  const auto add = [&](const char* name, Binary apply) {
    table[name] = {"numpy", 2, {}, [=](const StoredCall& call) { return apply(call.x(), call.x(1)); }};
  };
  using Side = const Operand&;
  add("Add", ops::add);
  add("Divide", ops::divide);
  add("DivideNoNan", ops::divide_no_nan);
  add("Equal", ops::equal);
  add("FloorDivide", ops::floor_divide);
  add("Greater", ops::greater);
  add("GreaterEqual", ops::greater_equal);
  add("Less", ops::less);
  add("LessEqual", ops::less_equal);
  add("LogicalAnd", [](Side a, Side b) { return ops::logical_and(a.tensor(), b.tensor()); });
  add("LogicalOr", [](Side a, Side b) { return ops::logical_or(a.tensor(), b.tensor()); });
  add("LogicalXor", [](Side a, Side b) { return ops::logical_xor(a.tensor(), b.tensor()); });
  add("Maximum", ops::maximum);
  add("Minimum", ops::minimum);
  add("Mod", ops::mod);
  add("Multiply", ops::multiply);
  add("NotEqual", ops::not_equal);
  add("Power", power);
  add("Subtract", ops::subtract);
  add("TrueDivide", ops::divide);
  table["Where"] = {"numpy", 3, {}, [](const StoredCall& call) { return ops::where(call.x(), call.x(1), call.x(2)); }};
}

void add_activation_ops(KerasOps& table) {
  const auto add = [&](const char* name, Unary apply) {
    table[name] = {"nn", 1, {}, [=](const StoredCall& call) { return apply(call.x()); }};
  };
  add("HardSigmoid", ops::hard_sigmoid);
  add("HardSilu", ops::hard_silu);
  add("HardTanh", ops::hard_tanh);
  add("LogSigmoid", ops::log_sigmoid);
  add("Relu", ops::relu);
  add("Relu6", ops::relu6);
  add("Selu", ops::selu);
  add("Sigmoid", ops::sigmoid);
  add("Silu", ops::silu);
  add("Softplus", ops::softplus);
  add("Softsign", ops::softsign);
  add("SparsePlus", ops::sparse_plus);
  add("SparseSigmoid", ops::sparse_sigmoid);
  add("TanhShrink", ops::tanh_shrink);
  const auto add_with = [&](const char* name, const char* argument, double initial,
                            Tensor (*apply)(const Tensor&, double)) {
    table[name] = {
        "nn", 1, {{argument, initial}}, [=](const StoredCall& call) { return apply(call.x(), call.real(argument)); }};
  };
  add_with("Celu", "alpha", 1, ops::celu);
  add_with("Elu", "alpha", 1, ops::elu);
  add_with("HardShrink", "threshold", 0.5, ops::hard_shrink);
  add_with("LeakyRelu", "negative_slope", 0.2, ops::leaky_relu);
  add_with("SoftShrink", "threshold", 0.5, ops::soft_shrink);
  add_with("Squareplus", "b", 4, ops::squareplus);
  const auto add_along = [&](const char* name, AlongAxis apply) {
    table[name] = {
        "nn", 1, {{"axis", -1}}, [=](const StoredCall& call) { return apply(call.x(), call.integer("axis")); }};
  };
  add_along("Glu", ops::glu);
  add_along("LogSoftmax", ops::log_softmax);
  add_along("Softmax", ops::softmax);
  add_along("Sparsemax", ops::sparsemax);
  table["Gelu"] = {"nn", 1, {{"approximate", true}}, [](const StoredCall& call) {
                     return ops::gelu(call.x(), call.at("approximate").as_bool());
                   }};
  table["Threshold"] = {"nn", 1, {{"threshold", {}}, {"default_value", {}}}, [](const StoredCall& call) {
                          return ops::threshold(call.x(), call.real("threshold"), call.real("default_value"));
                        }};
}

Tensor index_of_extreme(const StoredCall& call, AlongAxis find) {
  const std::optional<int> axis = call.optional_axis();
  Tensor index = axis ? find(call.x(), *axis) : find(ops::reshape(call.x(), {-1}), 0);
  if (!call.at("keepdims").as_bool()) return index;
  return axis ? ops::expand_dims(index, *axis) : ops::reshape(index, Shape(call.x().shape().size(), Dim(1)));
}

Tensor norm(const StoredCall& call) {
  const ops::ReduceOptions over = call.reduction();
  const std::optional<double> order = call.at("ord").is_null() ? std::nullopt : std::optional(call.real("ord"));
  return ops::norm(call.x(), {.ord = order, .axis = over.axis, .keepdims = over.keepdims});
}

Tensor normalize(const StoredCall& call) {
  ops::NormalizeOptions options = {.axis = call.integers("axis"), .order = call.real("order")};
  if (!call.at("epsilon").is_null()) options.epsilon = call.real("epsilon");
  return ops::normalize(call.x(), options);
}

void add_reductions(KerasOps& table) {
  const std::vector<Config::Entry> over = {{"axis", {}}, {"keepdims", false}};
  const auto add = [&](const char* name, Tensor (*apply)(const Tensor&, const ops::ReduceOptions&)) -> KerasOp& {
    return table[name] = {"numpy", 1, over, [=](const StoredCall& call) { return apply(call.x(), call.reduction()); }};
  };
  const auto lacks = [](KerasOp& op, const char* argument) {
    op.arguments.emplace_back(argument, Config());
    op.unsupported = {argument};
  };
  add("All", ops::all);
  add("Amax", ops::max);
  add("Amin", ops::min);
  add("Any", ops::any);
  add("Logsumexp", ops::logsumexp).module = "math";
  add("Mean", ops::mean);
  add("Std", ops::std);
  add("Sum", ops::sum);
  add("Var", ops::var);
  lacks(add("Max", ops::max), "initial");
  lacks(add("Min", ops::min), "initial");
  lacks(add("Prod", ops::prod), "dtype");
  table["Argmax"] = {"numpy", 1, over, [](const StoredCall& call) { return index_of_extreme(call, ops::argmax); }};
  table["Argmin"] = {"numpy", 1, over, [](const StoredCall& call) { return index_of_extreme(call, ops::argmin); }};
  table["Cumsum"] = {"numpy",
                     1,
                     {{"axis", {}}, {"dtype", {}}},
                     [](const StoredCall& call) { return ops::cumsum(call.x(), call.optional_axis()); },
                     {"dtype"}};
  table["Norm"] = {"linalg", 1, {{"ord", {}}, over[0], over[1]}, norm};
  table["Normalize"] = {"nn", 1, {{"axis", -1}, {"order", 2}, {"epsilon", {}}}, normalize};
}

/// A fourth input is Keras's `mask` or, only in lamina, a sequence whose own mask hides keys.
Tensor attend(const StoredCall& call) {
  const size_t count = call.inputs.size();
  require(count == 3 || count == 4, "it takes a query, a key, a value and perhaps a mask, got {} inputs.", count);
  ops::DotProductAttentionOptions options = {.is_causal = call.at("is_causal").as_bool()};
  if (!call.at("scale").is_null()) options.scale = call.real("scale");
  if (count == 4 && call.x(3).dtype() == DType::boolean) {
    options.masks = {call.x(3)};
  } else if (count == 4) {
    require(is_floating(call.x(3).dtype()) && call.x(3).rank() == 3,
            "its fourth input must hold bools, or be a sequence of shape (batch, keys, features), got {}.",
            call.x(3).spec());
    if (const Tensor mask = call.x(3).mask(); mask.defined())
      options.masks = {ops::expand_dims(ops::expand_dims(mask, 1), 1)};
  }
  return ops::dot_product_attention(call.x(), call.x(1), call.x(2), options);
}

}  // namespace

void add_math_ops(KerasOps& table) {
  add_unary_ops(table);
  add_binary_ops(table);
  add_activation_ops(table);
  add_reductions(table);
  table["Matmul"] = {"numpy", 2, {}, [](const StoredCall& call) { return ops::matmul(call.x(), call.x(1)); }};
  table["Einsum"] = {"numpy", 2, {{"subscripts", {}}}, [](const StoredCall& call) {
                       return ops::einsum(call.at("subscripts").as_text(), call.x(), call.x(1));
                     }};
  table["DotProductAttention"] = {
      "nn",
      KerasOp::any_count,
      {{"is_causal", false}, {"scale", {}}, {"flash_attention", {}}, {"attn_logits_soft_cap", {}}, {"bias", {}}},
      attend,
      {"attn_logits_soft_cap", "bias", "flash_attention"}};
  table["Dot"] = {"numpy", 2, {}, [](const StoredCall& call) { return ops::dot(call.x(), call.x(1)); }};
}

}  // namespace lamina::detail
