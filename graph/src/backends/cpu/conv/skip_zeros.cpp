#include "backends/cpu/conv/skip_zeros.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <bit>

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

/// With less dropout than this, its zeros alone do not pay.
constexpr double least_sparse_rate = 0.25;

/// `may_be_data` lets an input of the graph count, since pictures of digits and counts of words are mostly zeros.
bool may_hold_zeros(const GraphEditor& editor, const Tensor& value, bool may_be_data) {
  const Node* node = editor.producer(value);
  if (node == nullptr) return may_be_data && !value.concrete();
  const Op& op = *node->op;
  const auto* dropout = op.as<prim::Dropout>();
  if (dropout != nullptr && dropout->rate >= least_sparse_rate) return true;
  if (dropout != nullptr || op.as<prim::Reshape>() != nullptr || op.as<prim::Cast>() != nullptr ||
      (op.as<prim::Multiply>() != nullptr && node->inputs[1].rank() == 0))
    return may_hold_zeros(editor, node->inputs[0], may_be_data);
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

/// The op as a matrix product with that input on the left; nothing if it cannot be written as one.
std::optional<SparseProduct::Form> form_of(const Op& product, size_t sparse_input, const Specs& inputs) {
  const bool has_epilogue = steps_of(product).any();
  if (const auto matmul = as_fused<prim::MatMul>(product); matmul && inputs[0].rank() == 2) {
    const bool turns_a = matmul->product.transpose_a, turns_b = matmul->product.transpose_b;
    const int64_t rows = inputs[0].shape[turns_a ? 1 : 0], depth = inputs[0].shape[turns_a ? 0 : 1];
    const int64_t columns = inputs[1].shape[turns_b ? 0 : 1];
    if (sparse_input == 0) return {{rows, depth, columns, turns_a, turns_b, false, has_epilogue}};
    if (!has_epilogue) return {{columns, depth, rows, !turns_b, !turns_a, true}};
  }
  if (const auto* gradient = product.as<prim::ConvKernelGrad>()) {
    if (!is_pointwise(gradient->window, inputs[0].shape, gradient->kernel_shape)) return {};
    return {{inputs[sparse_input].shape.back(), rows_of(inputs[0]), inputs[1 - sparse_input].shape.back(), true, false,
             sparse_input == 1}};
  }
  if (sparse_input != 0) return {};
  const auto* measuring = product.as<ConvWithStatistics>();
  const auto conv = measuring != nullptr ? Fused<prim::Conv>{measuring->conv} : as_fused<prim::Conv>(product);
  if (!conv || !is_pointwise(conv->product.window, inputs[0].shape, inputs[1].shape)) return {};
  return {{rows_of(inputs[0]), inputs[0].shape.back(), inputs[1].shape.back(), false, false, false, has_epilogue,
           measuring != nullptr}};
}

/// Estimates the share of values other than 0 from 32 runs of 16. That is good to a few percent, and a wrong choice of
/// method costs little where they are so close.
double sampled_density(const float* values, int64_t count) {
  constexpr uint64_t runs = 32, golden_ratio = 0x9E3779B97F4A7C15;
  const int64_t length = std::min<int64_t>(count, 16);
  int nonzeros = 0;
  for (uint64_t run = 1; run <= runs; ++run) {
    // Multiples of the golden ratio spread evenly, and fall into step with no length of a row.
    const double fraction = static_cast<double>(run * golden_ratio >> 11) * 0x1p-53;
    const float* const first = values + static_cast<int64_t>(fraction * static_cast<double>(count - length));
    for (int64_t i = 0; i < length; ++i) nonzeros += std::bit_cast<uint32_t>(first[i]) << 1 != 0 ? 1 : 0;
  }
  return nonzeros / static_cast<double>(runs * length);
}

/// The product that skips the zeros of one input.
struct SkippingMethod {
  size_t input;
  int64_t elements;
  SparseProduct::Cost cost;
  Kernel kernel;
};

std::optional<Kernel> plan_skipping(const SkipZeros& op, const KernelRequest& request) {
  const KernelPlanner plan_dense = KernelTable(request.backend).find(op.product->name());
  if (!plan_dense) return {};
  std::optional<Kernel> dense =
      plan_dense({*op.product, request.inputs, request.outputs, request.backend, request.values});
  const SparseGemm* const gemm = best_sparse_gemm();
  if (!dense || gemm == nullptr) return dense;

  std::vector<SkippingMethod> methods;
  size_t scratch_bytes = dense->scratch_bytes;
  for (const size_t input : op.sparse_inputs) {
    const std::optional<SparseProduct::Form> form = form_of(*op.product, input, request.inputs);
    if (!form || form->depth == 0) continue;
    ScratchLayout layout;
    const auto product = std::make_shared<SparseProduct>(*form, *gemm, layout);
    const auto* measuring = op.product->as<ConvWithStatistics>();
    methods.push_back({input, elements(request.inputs[input]), SparseProduct::cost_of(*form),
                       measuring != nullptr ? kernel_of(product, *measuring, request, layout)
                                            : kernel_of(product, steps_of(*op.product), layout, input)});
    scratch_bytes = std::max(scratch_bytes, layout.bytes());
  }
  auto run = [dense = std::move(dense->run), methods = std::move(methods)](const KernelArgs& args) {
    const auto* fastest = &dense;
    double least_cost = 1;
    for (const SkippingMethod& method : methods) {
      const double cost = method.cost.at(sampled_density(args.in<float>(method.input), method.elements));
      if (cost >= least_cost) continue;
      least_cost = cost;
      fastest = &method.kernel.run;
    }
    (*fastest)(args);
  };
  return Kernel{.run = std::move(run), .scratch_bytes = scratch_bytes, .in_place = steps_of(*op.product).in_place()};
}

/// A product's smaller left operand takes the factor, so that the product can still take on what follows.
Tensor scaled(const GraphEditor& editor, const Tensor& value, double factor) {
  const Node* product = sole_producer<prim::MatMul>(editor, value);
  if (product == nullptr || elements(product->inputs[0].spec()) > elements(value.spec())) return value * factor;
  return record_op(product->op, {product->inputs[0] * factor, product->inputs[1]})[0];
}

/// Whether skipping gains at a third of values other than 0, and more than the microsecond that sampling takes.
bool can_gain(const SparseProduct::Form& form) {
  return form.rows * form.depth * form.columns >= 1 << 18 && SparseProduct::cost_of(form).at(1.0 / 3) < 1;
}

}  // namespace

// relu_grad(y, dropout(dy)) -> relu_grad(dropout(y), dy * scale). The forward pass has dropout(y) already, so no mask
// is drawn again and y need not be kept.
void gate_by_dropped(GraphEditor& editor, const Node& node) {
  if (float_op<prim::ReluGrad>(node) == nullptr) return;
  const Node* backward = sole_producer<prim::Dropout>(editor, node.inputs[1]);
  if (backward == nullptr) return;
  const double rate = backward->op->as<prim::Dropout>()->rate;
  for (const Node* forward : editor.readers(node.inputs[0])) {
    const auto* dropout = forward->op->as<prim::Dropout>();
    if (dropout == nullptr || dropout->rate != rate || !same(forward->inputs[1], backward->inputs[1]) ||
        forward->outputs[0].shape() != backward->outputs[0].shape())
      continue;
    const Tensor gradient = scaled(editor, backward->inputs[0], 1 / (1 - rate));
    return editor.replace(node.outputs[0], record(prim::ReluGrad{}, {forward->outputs[0], gradient}));
  }
}

void skip_zeros(GraphEditor& editor, const Node& node) {
  if (node.inputs.size() < 2 || node.inputs[0].dtype() != DType::float32 || best_sparse_gemm() == nullptr) return;
  SkipZeros skipping{node.op, {}};
  for (const size_t input : {0, 1}) {
    // Weights are inputs of the graph too, and stand on the right.
    if (!may_hold_zeros(editor, node.inputs[input], input == 0)) continue;
    const std::optional<SparseProduct::Form> form = form_of(*node.op, input, specs_of(node.inputs));
    if (form && can_gain(*form)) skipping.sparse_inputs.push_back(input);
  }
  if (!skipping.sparse_inputs.empty()) replace_all(editor, node.outputs, record(skipping, node.inputs));
}

void add_zero_skipping_kernels(KernelTable& table) { table.add<SkipZeros>(DType::float32, plan_skipping); }

}  // namespace lamina::cpu
