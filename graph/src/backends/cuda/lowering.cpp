// How a graph is lowered for the GPU: products go to NVIDIA's libraries, and the small ops that remain are fused.

#include <lamina/graph/ops.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/expressions.h"
#include "backends/cuda/fusion.h"
#include "backends/cuda/ops.h"
#include "base/lists.h"
#include "compiler/kernel_registry.h"
#include "ops/arrange.h"
#include "ops/reduce.h"
#include "ops/round_to.h"

namespace lamina::cuda {
namespace {

using detail::GraphEditor;
using detail::Node;
using detail::RewriteRule;

// A kernel takes a limited number of arguments.
constexpr size_t most_concatenated = 24;

bool keeps_whole(const Op& op, const Specs& inputs) {
  if (is_fusible(op)) return true;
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

/// The product through a library, or no tensor. With `rounding`, its operands and result are stored in that format.
Tensor through_library(const Node& node, const prim::RoundTo* rounding) {
  const Precision storage = rounding != nullptr ? rounding->precision() : Precision::full;
  const auto call = [&](const std::string& op_name, const Kernel& kernel, Tensors inputs, const Shape& shape) {
    for (Tensor& input : inputs) input = rounding != nullptr ? Tensor(record(Pack{rounding->format}, {input})) : input;
    const auto op = std::make_shared<PlannedOp>(op_name, node.op->attributes(), Specs{stored_as(shape, storage)},
                                                [kernel](const KernelRequest&) { return kernel; });
    const Tensor result = record_op(op, inputs);
    return rounding != nullptr ? Tensor(record(Unpack{rounding->format}, {result})) : result;
  };
  if (node.outputs.size() != 1 || node.outputs[0].dtype() != DType::float32 || node.outputs[0].shape().elements() == 0)
    return {};
  const Tensor& y = node.outputs[0];
  if (const auto* matmul = node.op->as<prim::MatMul>(); matmul != nullptr && rounding != nullptr) {
    const auto kernel = plan_with_cublas({*matmul, node.inputs[0].shape(), node.inputs[1].shape(), y.dtype(), storage});
    return kernel ? call("packed_matmul", *kernel, node.inputs, y.shape()) : Tensor();
  }
  const std::optional<Convolution> convolution = Convolution::of(*node.op, specs_of(node.inputs), y.spec());
  const std::optional<Kernel> kernel = convolution ? plan_with_cudnn(*convolution, storage) : std::nullopt;
  if (!kernel) return {};
  const std::string op_name = "cudnn_" + std::string(node.op->name());
  if (convolution->direction != Convolution::Direction::kernel_grad)
    return call(op_name, *kernel, {node.inputs[0], ops::moveaxis(node.inputs[1], -1, 0)}, y.shape());
  Shape filters_first = y.shape();
  std::rotate(filters_first.begin(), filters_first.end() - 1, filters_first.end());
  return ops::moveaxis(call(op_name, *kernel, node.inputs, filters_first), 0, -1);
}

// round(product(round(a), round(b))) -> a product of 16-bit values
void pack_products(GraphEditor& editor, const Node& node) {
  const auto* rounding = node.op->as<prim::RoundTo>();
  const Node* product = rounding != nullptr ? editor.producer(node.inputs[0]) : nullptr;
  if (product == nullptr || editor.use_count(node.inputs[0]) != 1) return;
  for (const Tensor& operand : product->inputs) {
    const Node* maker = editor.producer(operand);
    if (maker == nullptr) return;
    const auto* unpack = maker->op->as<Unpack>();
    if (!maker->op->same_as(*node.op) && (unpack == nullptr || unpack->format != rounding->format)) return;
  }
  if (const Tensor y = through_library(*product, rounding); y.defined()) editor.replace(node.outputs[0], y);
}

void convolve_with_cudnn(GraphEditor& editor, const Node& node) {
  if (const Tensor y = through_library(node, nullptr); y.defined()) editor.replace(node.outputs[0], y);
}

// So that a rounded value takes half the memory wherever it is stored.
void round_by_packing(GraphEditor& editor, const Node& node) {
  if (const auto* rounding = node.op->as<prim::RoundTo>())
    editor.replace(node.outputs[0], record(Unpack{rounding->format}, record(Pack{rounding->format}, node.inputs)));
}

// pack(reshape(unpack(x))) -> reshape(x)
void drop_repacking(GraphEditor& editor, const Node& node) {
  const auto* pack = node.op->as<Pack>();
  const Node* maker = pack != nullptr ? editor.producer(node.inputs[0]) : nullptr;
  while (maker != nullptr && maker->op->as<prim::Reshape>() != nullptr) maker = editor.producer(maker->inputs[0]);
  const auto* unpack = maker != nullptr ? maker->op->as<Unpack>() : nullptr;
  if (unpack != nullptr && unpack->format == pack->format)
    editor.replace(node.outputs[0], record(prim::Reshape{node.outputs[0].shape()}, maker->inputs));
}

constexpr std::array rules = {
    RewriteRule{"zeros_for_empty_sums", zeros_for_empty_sums},
    RewriteRule{"concatenate_in_groups", concatenate_in_groups},
    RewriteRule{"pack_products", pack_products},
    RewriteRule{"convolve_with_cudnn", convolve_with_cudnn},
    RewriteRule{"round_by_packing", round_by_packing},
    RewriteRule{"drop_repacking", drop_repacking},
};

}  // namespace

detail::Backend backend() { return {name, add_kernels, rules, keeps_whole, fused, open, is_usable}; }

}  // namespace lamina::cuda
