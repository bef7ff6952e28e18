#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/rules/fused_stored_products.h"
#include "backends/cpu/rules/rules.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace lamina::cpu {
namespace {

/// A product that has one reader, perhaps behind a reshape, and the steps that it has taken on so far.
struct OpenProduct {
  const Node* node;
  EpilogueSteps steps;
  std::function<Tensor(const EpilogueSteps&, const Tensors&)> record_with;

  Tensors inputs_and(const Tensor& like_result) const {
    return with(node->inputs, ops::reshape(like_result, node->outputs[0].shape()));
  }
  void replace(GraphEditor& editor, const Node& reader, const Tensors& inputs) const {
    editor.replace(reader.outputs[0], ops::reshape(record_with(steps, inputs), reader.outputs[0].shape()));
  }
};

template <class Product>
std::optional<OpenProduct> open_as(const Node& node) {
  const std::optional<Fused<Product>> fused = as_fused<Product>(*node.op);
  if (!fused || node.outputs[0].dtype() != DType::float32) return {};
  return OpenProduct{&node, fused->steps,
                     [product = fused->product](const EpilogueSteps& steps, const Tensors& inputs) {
                       return Tensor(record(Fused<Product>{product, steps}, inputs));
                     }};
}

std::optional<OpenProduct> open_product(const GraphEditor& editor, const Tensor& value) {
  const Node* node = editor.use_count(value) == 1 ? editor.producer(value) : nullptr;
  if (node == nullptr) return {};
  if (node->op->as<prim::Reshape>() != nullptr) return open_product(editor, node->inputs[0]);
  if (auto product = open_as<prim::MatMul>(*node)) return product;
  if (auto product = open_as<prim::WideningMatMul>(*node)) return product;
  if (auto product = open_as<prim::QuantizedMatMul>(*node)) return product;
  if (auto product = open_as<prim::Conv>(*node)) return product;
  return open_as<prim::ConvInputGrad>(*node);
}

/// Whether broadcasting `part` to `whole` just repeats it, as with the bias of attention's heads.
bool repeats_along(const Shape& part, const Shape& whole) {
  const auto first = std::find_if(part.begin(), part.end(), [](Dim length) { return length != 1; });
  return part.rank() <= whole.rank() && std::equal(first, part.end(), whole.end() - (part.end() - first));
}

}  // namespace

// product + bias -> fused product
void fuse_bias(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Add>(node) == nullptr) return;
  for (const size_t side : {0, 1}) {
    const Tensor& bias = node.inputs[1 - side];
    std::optional<OpenProduct> product = open_product(editor, node.inputs[side]);
    if (!product || product->steps.any()) continue;
    const int64_t columns = product->node->outputs[0].shape().back();
    if (bias.shape().elements() != columns || !repeats_along(bias.shape(), node.inputs[side].shape())) continue;
    product->steps.bias = true;
    return product->replace(editor, node, with(product->node->inputs, ops::reshape(bias, {columns})));
  }
}

// product + addend -> fused product: a residual, or a sum of gradients
void fuse_addend(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Add>(node) == nullptr || node.inputs[0].shape() != node.inputs[1].shape()) return;
  for (const size_t side : {1, 0}) {
    std::optional<OpenProduct> product = open_product(editor, node.inputs[side]);
    if (!product || product->steps.addend || product->steps.has_ending()) continue;
    product->steps.addend = true;
    return product->replace(editor, node, product->inputs_and(node.inputs[1 - side]));
  }
}

// relu(product) -> fused product
void fuse_relu(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Relu>(node) == nullptr) return;
  std::optional<OpenProduct> product = open_product(editor, node.inputs[0]);
  if (!product || product->steps.gate) return;
  product->steps.relu = true;
  product->replace(editor, node, product->node->inputs);
}

// minimum(relu(product), constant) -> fused product
void fuse_ceiling(GraphEditor& editor, const Node& node) {
  if (float_op<prim::Minimum>(node) == nullptr || ceiling_in(node.inputs[1]) == 0) return;
  std::optional<OpenProduct> product = open_product(editor, node.inputs[0]);
  if (!product || !product->steps.relu || product->steps.ceiling != 0 || product->steps.gate) return;
  product->steps.ceiling = ceiling_in(node.inputs[1]);
  product->replace(editor, node, product->node->inputs);
}

// relu_grad(y, product) -> fused product
void fuse_relu_grad(GraphEditor& editor, const Node& node) {
  if (float_op<prim::ReluGrad>(node) == nullptr || node.inputs[0].shape() != node.inputs[1].shape()) return;
  std::optional<OpenProduct> product = open_product(editor, node.inputs[1]);
  if (!product || product->steps.gate) return;
  product->steps.gate = true;
  product->replace(editor, node, product->inputs_and(node.inputs[0]));
}

}  // namespace lamina::cpu
