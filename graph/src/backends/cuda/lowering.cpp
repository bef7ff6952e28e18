// How a graph is lowered for the GPU: products go to NVIDIA's libraries, and the small ops that remain are fused.

#include <lamina/graph/ops.h>

#include "backends/cuda/attention.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/expressions.h"
#include "backends/cuda/fusion.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/scatter.h"
#include "backends/cuda/source.h"
#include "base/lists.h"
#include "compiler/kernel_registry.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

using detail::GraphEditor;
using detail::Node;
using detail::RewriteRule;

// A kernel takes a limited number of arguments.
constexpr size_t most_concatenated = 24;

bool keeps_whole(const Op& op, const Specs& inputs) {
  if (is_fusible(op) || is_attention(op)) return true;
  if (!is_recurrence(op)) return detail::has_kernel(std::string(name), op.name());
  return fits_one_block(inputs);
}

// A sum of no terms is zero, and no kernel need think of it.
void zeros_for_empty_sums(GraphEditor& editor, const Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0].shape().elements() == 0) return;
  const Op& op = *node.op;
  const Tensor& y = node.outputs[0];
  const bool sums = op.as<prim::Sum>() || op.as<prim::MatMul>() || op.as<prim::ScatterAdd>() ||
                    op.as<prim::Unslice>() || Convolution::of(op, specs_of(node.inputs), y.spec());
  if (sums && std::ranges::any_of(node.inputs, [](const Tensor& x) { return x.shape().elements() == 0; }))
    editor.replace(y, record(prim::BroadcastTo{y.shape()}, {tensor(0, y.dtype())}));
}

void concatenate_in_groups(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Concatenate>() == nullptr || node.inputs.size() <= most_concatenated) return;
  Tensors parts = node.inputs;
  while (parts.size() > 1) {
    Tensors groups;
    for (size_t first = 0; first < parts.size(); first += most_concatenated)
      groups.push_back(record_op(node.op, detail::part(parts, first, most_concatenated)));
    parts = groups;
  }
  editor.replace(node.outputs[0], parts[0]);
}

/// The node's product of `operands` through a library, in their type; or no tensor.
Tensor through_library(const Node& node, const Tensors& operands) {
  if (node.outputs.size() != 1 || node.outputs[0].dtype() != DType::float32 ||
      node.outputs[0].shape().elements() == 0 || operands.empty())
    return {};
  const Tensor& y = node.outputs[0];
  const DType dtype = operands[0].dtype();
  const auto call = [&](const std::string& op_name, const Kernel& kernel, const Tensors& inputs,
                        const Shape& shape) -> Tensor {
    return record_op(
        std::make_shared<PlannedOp>(
            op_name, node.op->attributes(), Specs{{shape, dtype}}, [kernel](const KernelRequest&) { return kernel; },
            std::vector<detail::OpCall>{{node.op, specs_of(node.inputs)}}),
        inputs);
  };
  if (const auto* matmul = node.op->as<prim::MatMul>(); matmul != nullptr && dtype != DType::float32) {
    const auto kernel = plan_with_cublas({*matmul, operands[0].shape(), operands[1].shape(), dtype});
    return kernel ? call("half_matmul", *kernel, operands, y.shape()) : Tensor();
  }
  const std::optional<Convolution> convolution = Convolution::of(*node.op, specs_of(node.inputs), y.spec());
  const std::optional<Kernel> kernel = convolution ? plan_with_cudnn(*convolution, dtype) : std::nullopt;
  if (!kernel) return {};
  const std::string op_name = "cudnn_" + std::string(node.op->name());
  if (convolution->direction != Convolution::Direction::kernel_grad)
    return call(op_name, *kernel, {operands[0], ops::moveaxis(operands[1], -1, 0)}, y.shape());
  Shape filters_first = y.shape();
  std::rotate(filters_first.begin(), filters_first.end() - 1, filters_first.end());
  return ops::moveaxis(call(op_name, *kernel, operands, filters_first), 0, -1);
}

// cast(product(cast(a), cast(b))) -> product(a, b), where a, b and the result are 16-bit floats of one format
void multiply_halves(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::Cast>() == nullptr) return;
  const DType half = node.outputs[0].dtype();
  const Node* product = editor.producer(node.inputs[0]);
  if (!is_half(half) || product == nullptr || editor.use_count(node.inputs[0]) != 1) return;
  Tensors operands;
  for (const Tensor& operand : product->inputs) {
    const Node* widening = editor.producer<prim::Cast>(operand);
    if (widening == nullptr || widening->inputs[0].dtype() != half) return;
    operands.push_back(widening->inputs[0]);
  }
  if (const Tensor y = through_library(*product, operands); y.defined()) editor.replace(node.outputs[0], y);
}

void convolve_with_cudnn(GraphEditor& editor, const Node& node) {
  if (const Tensor y = through_library(node, node.inputs); y.defined()) editor.replace(node.outputs[0], y);
}

constexpr std::array rules = {
    RewriteRule{"lower_attention", lower_attention},   RewriteRule{"zeros_for_empty_sums", zeros_for_empty_sums},
    RewriteRule{"keep_sums_sparse", keep_sums_sparse}, RewriteRule{"concatenate_in_groups", concatenate_in_groups},
    RewriteRule{"multiply_halves", multiply_halves},   RewriteRule{"convolve_with_cudnn", convolve_with_cudnn},
};

}  // namespace

detail::Backend backend() { return {name, add_kernels, rules, keeps_whole, fused, open, is_usable}; }

}  // namespace lamina::cuda
