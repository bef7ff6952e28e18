#include <bit>

#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "ops/arrange.h"

namespace lamina::cuda {
namespace {

// A block sorts this many keys in its shared memory.
constexpr int64_t most_tile_keys = 2048;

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

void add_scatter_kernels(KernelTable& table) { table.add<prim::ScatterAdd>(plan_scatter_add); }

}  // namespace lamina::cuda
