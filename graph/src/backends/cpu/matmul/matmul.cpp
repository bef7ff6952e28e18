#include "backends/cpu/matmul/matmul.h"

#include "backends/cpu/matmul/direct_product.h"
#include "backends/cpu/matmul/matmul_plan.h"
#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/paired_product.h"
#include "backends/cpu/rules/fused_stored_products.h"
#include "backends/cpu/rules/rules.h"
#include "backends/cpu/runtime/kernels.h"

namespace lamina::cpu {
namespace {

Kernel plan_matmul(const Fused<prim::MatMul>& op, const KernelRequest& request, bool is_counted) {
  const Shape& a = request.inputs[0].shape;
  const int rank = a.rank();
  const bool transpose_a = op.product.transpose_a;
  ScratchLayout layout;
  MatMulPlan product = plan_product({.rows = a[transpose_a ? rank - 1 : rank - 2],
                                     .depth = a[transpose_a ? rank - 2 : rank - 1],
                                     .columns = request.outputs[0].shape.back(),
                                     .transpose_a = transpose_a,
                                     .transpose_b = op.product.transpose_b,
                                     .has_epilogue = op.steps.any(),
                                     .batch = elements_between(a, 0, rank - 2),
                                     .constant_b = is_counted && transpose_a ? Tensor() : constant_input(request, 1),
                                     .b_dtype = request.inputs[1].dtype},
                                    layout);
  const size_t last = request.inputs.size() - 1;
  const auto run = [=, product = std::move(product), steps = op.steps](const KernelArgs& args) {
    ProductOperands operands{args.in<float>(0), args.inputs[1], args.out<float>(), args.scratch, steps.bind(args)};
    if (is_counted) (transpose_a ? operands.depth : operands.rows) = *args.in<int32_t>(last);
    product(operands);
  };
  return {.run = run, .scratch_bytes = layout.bytes(), .in_place = op.steps.in_place()};
}

std::optional<Kernel> plan_widening(const Fused<prim::WideningMatMul>& op, const KernelRequest& request,
                                    bool is_counted) {
  if (request.inputs[1].dtype == DType::float64) return {};
  const prim::MatMul product{.transpose_b = op.product.transpose_b};
  return plan_matmul({product, op.steps}, request, is_counted);
}

}  // namespace

MatMulPlan plan_product(const ProductForm& form, ScratchLayout& layout) {
  return pairing_pays(form) ? plan_paired_product(form, layout) : plan_direct_product(form, layout);
}

std::optional<Kernel> plan_counted_matmul(const KernelRequest& request) {
  if (const auto op = as_fused<prim::WideningMatMul>(request.op)) return plan_widening(*op, request, true);
  if (const auto op = as_fused<prim::MatMul>(request.op)) return plan_matmul(*op, request, true);
  return {};
}

void add_matmul_kernels(KernelTable& table) {
  table.add<Fused<prim::MatMul>>(DType::float32, [](const Fused<prim::MatMul>& op, const KernelRequest& request) {
    return plan_matmul(op, request, false);
  });
  table.add<prim::MatMul>(DType::float32, [](const prim::MatMul& op, const KernelRequest& request) {
    return plan_matmul({.product = op}, request, false);
  });
  table.add<Fused<prim::WideningMatMul>>(
      DType::float32, [](const auto& op, const KernelRequest& request) { return plan_widening(op, request, false); });
  table.add<prim::WideningMatMul>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_widening({.product = op}, request, false);
  });
}

}  // namespace lamina::cpu
