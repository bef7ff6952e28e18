// The ops that fusion leaves. All others are fused, or decompose into ops that are.

#include "backends/cuda/backend.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/scatter.h"
#include "backends/cuda/source.h"
#include "ops/hashing.h"
#include "ops/softmax.h"

namespace lamina::cuda {
namespace {

Kernel plan_matmul(const prim::MatMul& op, const KernelRequest& request) {
  const Product product{op, request.inputs[0].shape, request.inputs[1].shape, request.outputs[0].dtype};
  if (std::optional<Kernel> kernel = plan_with_cublas(product)) return *kernel;
  const Shapes shapes = Shapes(request)
                            .count("rows", product.rows())
                            .count("columns", product.columns())
                            .count("depth", product.depth())
                            .flag("transpose_a", op.transpose_a)
                            .flag("transpose_b", op.transpose_b);
  return launching(one_loop(request, shapes, "MatMul<Shapes>"), request);
}

Kernel plan_softmax(const KernelRequest& request) {
  const Shape& logits = request.inputs[0].shape;
  const bool has_labels = request.inputs.size() > 1;
  const Layout layout(logits.elements() / logits.back(), logits.back(), false, false);
  std::vector<uint64_t> extras;
  if (has_labels) extras.push_back(fault_address(Checked::label, logits.back()));
  const Launch launch =
      layout.launch(Shapes(request).text(), format_text("softmax<Shapes, {}, {}>", layout.text(), has_labels), extras);
  Launches launches{{launch}};
  if (!has_labels) launches.in_place = {{0, 0}};
  return launching(launches, request);
}

Kernel plan_hash_bucket(const prim::HashBucket& op, const KernelRequest& request) {
  const hashes::Buckets buckets = prim::buckets_of(op);
  const std::string member = format_text(
      "static lamina::hashes::Buckets buckets() {{ return {{{}ULL, {}, {}ULL, {}ULL}}; }}",
      std::to_string(buckets.count), buckets.has_key, std::to_string(buckets.key0), std::to_string(buckets.key1));
  return launching(one_loop(request, Shapes(request).member(member), "HashBucket<Shapes>"), request);
}

}  // namespace

void add_kernels(KernelTable& table) {
  for (const char* op : PlannedOp::names)
    table.add(op,
              [](const KernelRequest& request) { return dynamic_cast<const PlannedOp&>(request.op).plan(request); });
  table.add<prim::HashBucket>(plan_hash_bucket);
  table.add<prim::MatMul>(plan_matmul);
  table.add(prim::Softmax::name, plan_softmax);
  table.add(prim::SparseSoftmaxCrossEntropy::name, plan_softmax);
  add_picture_kernels(table);
  add_recurrence_kernels(table);
  add_scatter_kernels(table);
  add_window_kernels(table);
}

}  // namespace lamina::cuda
