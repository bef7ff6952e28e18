#include "backends/cuda/products.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cuda/expressions.h"
#include "backends/cuda/few_channels.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/source.h"
#include "base/lists.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace lamina::cuda {
namespace {

using detail::GraphEditor;
using detail::Node;
using Direction = Convolution::Direction;

Tensor call(const std::string& name, const Node& product, const Kernel& kernel, const Tensors& inputs,
            const Shape& shape) {
  return record_op(std::make_shared<PlannedOp>(
                       name, product.op->attributes(), Specs{{shape, inputs[0].dtype()}},
                       [kernel](const KernelRequest&) { return kernel; },
                       std::vector<detail::OpCall>{{product.op, specs_of(product.inputs)}}),
                   inputs);
}

/// The node as a matrix product, which a convolution of single pixels is too. That needs no other layout of the
/// weights.
std::optional<Product> product_of(const Node& node, DType dtype) {
  if (const auto* matmul = node.op->as<prim::MatMul>())
    return Product{*matmul, node.inputs[0].shape(), node.inputs[1].shape(), dtype};
  const auto convolution = Convolution::of(*node.op, specs_of(node.inputs), node.outputs[0].spec());
  if (!convolution || convolution->group_channels() != convolution->x.back() || !settings().cublaslt) return {};
  for (const prim::WindowAxis& axis : convolution->window.axes(convolution->x)) {
    if (axis.size != 1 || axis.stride != 1 || axis.input != axis.output) return {};
  }
  const auto matrix = [](const Tensor& x) { return Shape{x.shape().elements() / x.shape().back(), x.shape().back()}; };
  const prim::MatMul op{.transpose_a = convolution->direction == Direction::kernel_grad,
                        .transpose_b = convolution->direction == Direction::input_grad};
  return Product{op, matrix(node.inputs[0]), matrix(node.inputs[1]), dtype};
}

bool has_one_float_result(const Node& node) {
  return node.outputs.size() == 1 && node.outputs[0].dtype() == DType::float32 && !node.inputs.empty() &&
         node.outputs[0].shape().elements() > 0;
}

Tensor through_cudnn(const Node& node, const Convolution& convolution, const Kernel& kernel, const Tensors& operands) {
  const std::string name = "cudnn_" + std::string(node.op->name());
  if (convolution.direction != Direction::kernel_grad)
    return call(name, node, kernel, {operands[0], ops::moveaxis(operands[1], -1, 0)}, node.outputs[0].shape());
  Shape filters_first = convolution.kernel;
  std::rotate(filters_first.begin(), filters_first.end() - 1, filters_first.end());
  return ops::moveaxis(call(name, node, kernel, operands, filters_first), 0, -1);
}

/// The node's product of `operands` through a library, in their type; or no tensor.
Tensor through_library(const Node& node, const Tensors& operands) {
  if (!has_one_float_result(node)) return {};
  const Tensor& y = node.outputs[0];
  if (const std::optional<Product> product = product_of(node, operands[0].dtype())) {
    const std::optional<Kernel> kernel = plan_with_cublas(*product);
    return kernel ? call("cublas_matmul", node, *kernel, operands, y.shape()) : Tensor();
  }
  const std::optional<Convolution> convolution = Convolution::of(*node.op, specs_of(node.inputs), y.spec());
  if (!convolution) return {};
  const DType dtype = operands[0].dtype();
  const std::optional<FoldedTaps> folded = FoldedTaps::of(*convolution, dtype);
  const Convolution& chosen = folded ? folded->convolution() : *convolution;
  const std::optional<Kernel> kernel = plan_with_cudnn(chosen, dtype);
  if (!kernel) return {};
  return folded ? folded->result(through_cudnn(node, chosen, *kernel, folded->operands(operands)))
                : through_cudnn(node, chosen, *kernel, operands);
}

/// The 16-bit values that the product's operands were widened from; empty unless all were.
Tensors halves_of(const GraphEditor& editor, const Node& product, DType half) {
  Tensors operands;
  for (const Tensor& operand : product.inputs) {
    const Node* widening = editor.producer<prim::Cast>(operand);
    if (widening == nullptr || widening->inputs[0].dtype() != half) return {};
    operands.push_back(widening->inputs[0]);
  }
  return operands;
}

/// The one node that reads the value, past any reshapes; null if there are more.
const Node* only_reader(const GraphEditor& editor, const Tensor& value) {
  const std::vector<const Node*> readers = editor.readers(value);
  if (readers.size() != 1 || editor.use_count(value) != 1) return nullptr;
  return readers[0]->op->as<prim::Reshape>() != nullptr ? only_reader(editor, readers[0]->outputs[0]) : readers[0];
}

/// The only reader of the node's result, if that casts it to `dtype`.
const Node* cast_after(const GraphEditor& editor, const Node* node, DType dtype) {
  const Node* next = node != nullptr ? only_reader(editor, node->outputs[0]) : nullptr;
  return next != nullptr && next->op->as<prim::Cast>() != nullptr && next->outputs[0].dtype() == dtype ? next : nullptr;
}

/// Whether the value has to be stored as it is. Else a fused kernel reads it anyway, and adds a bias for free.
bool must_be_stored(const GraphEditor& editor, const Tensor& value) {
  const std::vector<const Node*> readers = editor.readers(value);
  return editor.use_count(value) > readers.size() || std::ranges::any_of(readers, [&](const Node* reader) {
           const bool passes_on = reader->op->as<prim::Reshape>() || reader->op->as<prim::Cast>();
           return passes_on ? must_be_stored(editor, reader->outputs[0]) : !is_fusible(*reader->op);
         });
}

}  // namespace

void multiply_with_bias(GraphEditor& editor, const Node& node) {
  if (!has_one_float_result(node)) return;
  const Node* last = only_reader(editor, node.outputs[0]);
  if (last == nullptr) return;
  const DType dtype = last->op->as<prim::Cast>() != nullptr ? last->outputs[0].dtype() : DType::float32;
  std::optional<Product> product = product_of(node, dtype);
  if (!product || product->a.rank() != 2) return;
  Tensors operands = node.inputs;
  if (dtype != DType::float32) {
    operands = is_half(dtype) ? halves_of(editor, node, dtype) : Tensors();
    const Node* widening = cast_after(editor, last, DType::float32);
    if (operands.empty() || widening == nullptr) return;
    last = only_reader(editor, widening->outputs[0]);
  }
  if (last == nullptr || last->op->as<prim::Add>() == nullptr) return;
  const Tensor bias = last->inputs[1];
  const Shape& shape = last->outputs[0].shape();
  if (bias.shape().elements() != product->columns() ||
      !std::equal(bias.shape().rbegin(), bias.shape().rend(), shape.rbegin()) ||
      shape.elements() != node.outputs[0].shape().elements() || shape.elements() == product->columns())
    return;

  if (dtype != DType::float32) last = cast_after(editor, last, dtype);
  if (last == nullptr || !must_be_stored(editor, last->outputs[0])) return;
  product->adds_bias = true;
  const std::optional<Kernel> kernel = plan_with_cublas(*product);
  if (!kernel) return;
  operands.push_back(ops::cast(bias, dtype));
  editor.replace(last->outputs[0], call("cublas_matmul", node, *kernel, operands, last->outputs[0].shape()));
}

void multiply_halves(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Cast>() == nullptr) return;
  const DType half = node.outputs[0].dtype();
  const Node* product = editor.producer(node.inputs[0]);
  if (!is_half(half) || product == nullptr || editor.use_count(node.inputs[0]) != 1) return;
  const Tensors operands = halves_of(editor, *product, half);
  if (operands.empty()) return;
  if (const Tensor y = through_library(*product, operands); y.defined()) editor.replace(node.outputs[0], y);
}

void multiply_floats(GraphEditor& editor, const Node& node) {
  if (const Tensor y = through_library(node, node.inputs); y.defined()) editor.replace(node.outputs[0], y);
}

}  // namespace lamina::cuda
