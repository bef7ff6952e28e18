#include "backends/cpu/conv/skip_zeros.h"

#include "backends/cpu/conv/sparse_product.h"
#include "backends/cpu/rules/rules.h"
#include "backends/cpu/runtime/kernels.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/random.h"

namespace lamina::cpu {
namespace {

EpilogueSteps steps_of(const Op& op) {
  if (const auto* wrapper = op.as<SkipZeros>()) return steps_of(*wrapper->product);
  if (const auto* fused = op.as<Fused<prim::MatMul>>()) return fused->steps;
  if (const auto* fused = op.as<Fused<prim::Conv>>()) return fused->steps;
  if (const auto* fused = op.as<Fused<prim::ConvInputGrad>>()) return fused->steps;
  return {};
}

bool is_rectified(const GraphEditor& editor, const Tensor& value) {
  const Node* node = editor.producer(value);
  if (node == nullptr) return false;
  const Op& op = *node->op;
  if (op.as<prim::Reshape>() != nullptr || op.as<prim::Dropout>() != nullptr)
    return is_rectified(editor, node->inputs[0]);
  if (const auto* normalize = op.as<Normalize>()) return normalize->relu && !normalize->pool;
  return op.as<prim::Relu>() != nullptr || op.as<prim::ReluGrad>() != nullptr || steps_of(op).has_ending();
}

/// Whether the convolution reads each point once, and all channels for each filter.
bool is_pointwise(const prim::Window& window, const Shape& x, const Shape& kernel) {
  const auto is_plain = [](const prim::WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
  };
  const std::vector<prim::WindowAxis> axes = window.axes(x);
  return std::all_of(axes.begin(), axes.end(), is_plain) && kernel[kernel.size() - 2] == x.back();
}

/// The op as a matrix product; nothing if it cannot be written as one.
std::optional<SparseProduct::Form> form_of(const SkipZeros& op, const Specs& inputs) {
  const Op& product = *op.product;
  const bool has_epilogue = steps_of(product).any();
  if (const auto matmul = as_fused<prim::MatMul>(product); matmul && inputs[0].rank() == 2) {
    const bool turns_a = matmul->product.transpose_a, turns_b = matmul->product.transpose_b;
    const int64_t rows = inputs[0].shape[turns_a ? 1 : 0], depth = inputs[0].shape[turns_a ? 0 : 1];
    const int64_t columns = inputs[1].shape[turns_b ? 0 : 1];
    if (op.sparse_input == 0) return {{rows, depth, columns, turns_a, turns_b, false, has_epilogue}};
    if (!has_epilogue) return {{columns, depth, rows, !turns_b, !turns_a, true}};
  }
  if (op.sparse_input != 0) return {};
  if (const auto* gradient = product.as<prim::ConvKernelGrad>()) {
    if (!is_pointwise(gradient->window, inputs[0].shape, gradient->kernel_shape)) return {};
    return {{inputs[0].shape.back(), rows_of(inputs[0]), inputs[1].shape.back(), true}};
  }
  const auto* measuring = product.as<ConvWithStatistics>();
  const auto conv = measuring != nullptr ? Fused<prim::Conv>{measuring->conv} : as_fused<prim::Conv>(product);
  if (!conv || !is_pointwise(conv->product.window, inputs[0].shape, inputs[1].shape)) return {};
  return {{rows_of(inputs[0]), inputs[0].shape.back(), inputs[1].shape.back()}};
}

std::optional<Kernel> plan_skipping(const SkipZeros& op, const KernelRequest& request) {
  const std::optional<SparseProduct::Form> form = form_of(op, request.inputs);
  if (!form || !best_sparse_gemm().pays) {
    const KernelPlanner dense = KernelTable(request.backend).find(op.product->name());
    if (!dense) return {};
    return dense({*op.product, request.inputs, request.outputs, request.backend, request.values});
  }
  ScratchLayout layout;
  const auto product = std::make_shared<SparseProduct>(*form, layout);
  if (const auto* measuring = op.product->as<ConvWithStatistics>())
    return kernel_of(product, *measuring, request, layout);
  return kernel_of(product, steps_of(*op.product), layout, op.sparse_input);
}

}  // namespace

void skip_zeros(GraphEditor& editor, const Node& node) {
  if (node.inputs.size() < 2 || node.inputs[0].dtype() != DType::float32) return;
  for (const size_t input : {0, 1}) {
    if (!is_rectified(editor, node.inputs[input])) continue;
    const SkipZeros skipping{node.op, input};
    const std::optional<SparseProduct::Form> form = form_of(skipping, specs_of(node.inputs));
    if (form && form->is_large_enough()) return replace_all(editor, node.outputs, record(skipping, node.inputs));
  }
}

void add_zero_skipping_kernels(KernelTable& table) { table.add<SkipZeros>(DType::float32, plan_skipping); }

}  // namespace lamina::cpu
