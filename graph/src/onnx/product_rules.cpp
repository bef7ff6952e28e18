// Products of matrices.

#include <lamina/graph/ops.h>

#include "onnx/rules.h"
#include "ops/matmul.h"
#include "ops/stored_products.h"

namespace lamina::detail {
namespace {

std::string product_operand(OnnxTranslator& out, const Tensor& x, bool is_transposed) {
  if (!is_transposed) return out.name_of(x);
  Ints order = own_order(x.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  // A transposed copy would double a table that an embedding shares.
  return x.concrete() ? out.add("Transpose", {out.name_of(x)}, {{"perm", order}}) : out.name_of(x, order);
}

/// lamina merges the leading axes of a Dense layer's input into the rows of a matrix. ONNX needs no such Reshape.
ShapedValue unmerged_rows(OnnxTranslator& out, const Tensor& x) {
  const std::optional<ShapedValue> source = out.held(x).unreshaped;
  if (x.rank() == 2 && source && source->shape.rank() > 2 && source->shape.back() == x.shape()[1]) return *source;
  return {out.name_of(x), x.shape()};
}

/// `product` has the leading axes of `rows`.
void set_product(OnnxTranslator& out, const Tensor& y, std::string product, const ShapedValue& rows) {
  if (rows.shape.rank() == y.rank()) return out.set(y, std::move(product));
  Shape shape = rows.shape;
  shape.back() = y.shape().back();
  set_reshaped(out, y, {std::move(product), std::move(shape)});
}

void write_matmul(OnnxTranslator& out, const Node& node, const prim::MatMul& op) {
  const std::string b = product_operand(out, node.inputs[1], op.transpose_b);
  if (op.transpose_a)
    return out.set(node.outputs[0], out.add("MatMul", {product_operand(out, node.inputs[0], true), b}));
  const ShapedValue rows = unmerged_rows(out, node.inputs[0]);
  set_product(out, node.outputs[0], out.add("MatMul", {rows.name, b}), rows);
}

// Both operands are shifted into uint8. On AVX2, ONNX Runtime's sums saturate for an int8 kernel, and two int8 operands
// are slower than float32.
constexpr double zero_point = 128;

std::string as_unsigned(OnnxTranslator& out, const std::string& floats) {
  return out.cast(out.add("Add", {floats, out.scalar(zero_point, DType::float32)}), DType::uint8);
}

/// A transposed kernel may be an embedding's table, which the file then holds only once.
std::string unsigned_kernel(OnnxTranslator& out, const Tensor& kernel, bool is_transposed) {
  if (kernel.concrete() && !is_transposed) return out.constant(ops::cast(kernel + zero_point, DType::uint8));
  return as_unsigned(out, out.cast(product_operand(out, kernel, is_transposed), DType::float32));
}

void write_int8_matmul(OnnxTranslator& out, const Node& node, const prim::Int8MatMul& op) {
  using prim::QuantizeRows;
  const auto number = [&](double value) { return out.scalar(value, DType::float32); };
  const ShapedValue rows = unmerged_rows(out, node.inputs[0]);
  const std::string largest = out.add("ReduceMax", {out.add("Abs", {rows.name})}, {{"axes", Ints{-1}}});
  const std::string scale =
      out.add("Div", {number(QuantizeRows::limit), out.add("Add", {largest, number(QuantizeRows::epsilon)})});
  const std::string quantized = as_unsigned(out, out.add("Round", {out.add("Mul", {rows.name, scale})}));
  const std::string zero = out.scalar(zero_point, DType::uint8);
  const std::string sums =
      out.add("MatMulInteger", {quantized, unsigned_kernel(out, node.inputs[1], op.transpose_b), zero, zero});
  const std::string scales = out.add("Mul", {scale, out.name_of(node.inputs[2])});
  set_product(out, node.outputs[0], out.add("Div", {out.cast(sums, DType::float32), scales}), rows);
}

}  // namespace

bool write_product(OnnxTranslator& out, const Node& node) {
  if (const auto* matmul = node.op->as<prim::MatMul>()) {
    write_matmul(out, node, *matmul);
  } else if (const auto* int8 = node.op->as<prim::Int8MatMul>()) {
    write_int8_matmul(out, node, *int8);
  } else {
    return false;
  }
  return true;
}

}  // namespace lamina::detail
