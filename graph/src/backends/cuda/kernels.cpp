// The ops that fusion leaves. All others are fused, or decompose into ops that are.

#include <bit>

#include "backends/cuda/backend.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "ops/arrange.h"
#include "ops/softmax.h"

namespace lamina::cuda {
namespace {

// A block sorts this many keys in its shared memory.
constexpr int64_t most_tile_keys = 2048;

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

void add_sort(std::vector<Launch>& steps, int64_t keys) {
  const int64_t tile = std::min(keys, most_tile_keys);
  const auto add = [&](const char* function, uint64_t first_number, uint64_t second_number) {
    steps.push_back({format_text("inline void run(Pointers p) {{ {}<{}>(p); }}\n", function, tile / 2),
                     keys / tile,
                     static_cast<int>(tile / 2),
                     {first_number, second_number}});
  };
  add("sort_in_tiles", 2, tile);
  for (int64_t size = 2 * tile; size <= keys; size *= 2) {
    for (int64_t stride = size / 2; stride >= tile; stride /= 2) add("sort_across_tiles", size, stride);
    add("sort_in_tiles", size, size);
  }
}

Kernel plan_scatter_add(const prim::ScatterAdd& op, const KernelRequest& request) {
  const int64_t indices = request.inputs[1].shape.elements(), rows = op.shape[0], width = strides_of(op.shape)[0];
  require(indices <= INT32_MAX, "scatter_add on a GPU takes at most {} indices, got {}.", INT32_MAX, indices);
  const auto keys = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(indices, 2))));
  const std::string shapes =
      Shapes(request, keys).count("indices", indices).count("rows", rows).count("width", width).text();
  const size_t first_extra = scratch_slot(request) + 1;
  std::vector<Launch> steps = {
      loop_launch(shapes, {{"MakeKeys<Shapes>", keys}}, first_extra, {fault_address(Checked::row, rows)})};
  add_sort(steps, keys);
  steps.push_back(loop_launch(shapes, {{"SumRuns<Shapes>", indices * width}}, first_extra));
  return launching({steps, keys * sizeof(uint64_t), true}, request);
}

}  // namespace

void add_kernels(KernelTable& table) {
  for (const char* op : PlannedOp::names)
    table.add(op,
              [](const KernelRequest& request) { return dynamic_cast<const PlannedOp&>(request.op).plan(request); });
  table.add<prim::MatMul>(plan_matmul);
  table.add<prim::ScatterAdd>(plan_scatter_add);
  table.add(prim::Softmax::name, plan_softmax);
  table.add(prim::SparseSoftmaxCrossEntropy::name, plan_softmax);
  add_picture_kernels(table);
  add_recurrence_kernels(table);
  add_window_kernels(table);
}

}  // namespace lamina::cuda
