// Ops that work on each value alone.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/rules.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gelu.h"

namespace lamina::detail {
namespace {

/// The ONNX op that does the same on operands of this type, or null.
const char* elementwise_type(std::string_view op, DType dtype) {
  using Types = std::map<std::string_view, const char*>;
  static const Types of_bools = {{"maximum", "Or"}, {"minimum", "And"}, {"equal", "Equal"}};
  static const Types of_numbers = {
      {"negative", "Neg"},      {"abs", "Abs"},      {"sign", "Sign"},    {"relu", "Relu"},
      {"add", "Add"},           {"subtract", "Sub"}, {"multiply", "Mul"}, {"divide", "Div"},
      {"maximum", "Max"},       {"minimum", "Min"},  {"power", "Pow"},    {"floor", "Floor"},
      {"sqrt", "Sqrt"},         {"exp", "Exp"},      {"erf", "Erf"},      {"log", "Log"},
      {"sin", "Sin"},           {"cos", "Cos"},      {"tanh", "Tanh"},    {"sigmoid", "Sigmoid"},
      {"softplus", "Softplus"}, {"equal", "Equal"},  {"less", "Less"},    {"less_equal", "LessOrEqual"},
      {"where", "Where"}};
  // Runtimes have these two only for float32.
  if (dtype != DType::float32 && (op == "relu" || op == "softplus")) return nullptr;
  const Types& types = dtype == DType::boolean ? of_bools : of_numbers;
  const auto found = types.find(op);
  return found != types.end() ? found->second : nullptr;
}

/// The operands without those broadcasts that the op itself makes.
Tensors unbroadcast_operands(const OnnxTranslator& out, const Node& node) {
  Tensors operands = node.inputs;
  const auto has_full_shape = [&](const Tensor& x) { return x.shape() == node.outputs[0].shape(); };
  for (Tensor& operand : operands) {
    const Node* broadcast = out.maker<prim::BroadcastTo>(operand);
    if (broadcast != nullptr && std::ranges::count_if(operands, has_full_shape) > (has_full_shape(operand) ? 1 : 0))
      operand = broadcast->inputs[0];
  }
  return operands;
}

/// ONNX leaves open what becomes of NaN and of floats past the integer's range. lamina gives 0, and the range's end.
std::string truncated_to_integer(OnnxTranslator& out, std::string x, DType from, DType to) {
  if (size_of(from) < sizeof(float)) {
    from = DType::float32;
    x = out.cast(x, from);
  }
  const int bits = static_cast<int>(8 * size_of(to)) - (to == DType::uint8 ? 0 : 1);
  const double end = std::ldexp(1.0, bits), least = to == DType::uint8 ? 0 : -end;
  const double greatest =
      from == DType::float32 ? std::nextafter(static_cast<float>(end), 0.0F) : std::nextafter(end, 0);
  const std::string number = out.add("Where", {out.add("IsNaN", {x}), out.scalar(0, from), x});
  std::string whole = out.cast(out.add("Clip", {number, out.scalar(least, from), out.scalar(greatest, from)}), to);
  if (greatest >= end - 1 && to != DType::int64) return whole;
  // No float of this type equals the largest integer.
  return out.add("Where", {out.add("Less", {out.scalar(greatest, from), x}), out.scalar(HUGE_VAL, to), whole});
}

/// The form that runtimes recognize and fuse.
std::string gelu_of(OnnxTranslator& out, const std::string& x, DType dtype) {
  const std::string erf = out.add("Erf", {out.add("Div", {x, out.scalar(std::numbers::sqrt2, dtype)})});
  return out.add("Mul", {out.add("Mul", {x, out.add("Add", {erf, out.scalar(1, dtype)})}), out.scalar(0.5, dtype)});
}

}  // namespace

bool write_elementwise(OnnxTranslator& out, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1) return false;
  const Tensor &x = node.inputs.back(), &y = node.outputs[0];
  const DType dtype = x.dtype();
  if (node.op->as<prim::Cast>() != nullptr) {
    const HeldAs value = out.held(x);
    const bool truncates = is_floating(dtype) && !is_floating(y.dtype()) && y.dtype() != DType::boolean;
    out.set(y, truncates ? truncated_to_integer(out, value.name, dtype, y.dtype()) : out.cast(value.name, y.dtype()),
            value.order);
    return true;
  }
  if (node.op->as<prim::Gelu>() != nullptr) {
    out.set(y, gelu_of(out, out.held(x).name, dtype), out.order_of(x));
    return true;
  }

  const char* type = elementwise_type(node.op->name(), dtype);
  if (type == nullptr) return false;
  const Tensors operands = unbroadcast_operands(out, node);
  const Ints order = out.common_order(operands, y.shape());
  OnnxNames names;
  for (const Tensor& operand : operands) names.push_back(out.name_of(operand, order));
  out.set(y, out.add(type, names), order);
  return true;
}

}  // namespace lamina::detail
