// How a graph is lowered for the GPU: products go to NVIDIA's libraries, and the small ops that remain are fused.

#include <lamina/graph/ops.h>

#include "backends/cuda/attention.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/decompositions.h"
#include "backends/cuda/expressions.h"
#include "backends/cuda/fusion.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/overlap.h"
#include "backends/cuda/products.h"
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

detail::Graph finished(const detail::Graph& graph) { return overlapped(fused(graph)); }

constexpr std::array rules = {
    RewriteRule{"lower_attention", lower_attention},   RewriteRule{"zeros_for_empty_sums", zeros_for_empty_sums},
    RewriteRule{"keep_sums_sparse", keep_sums_sparse}, RewriteRule{"concatenate_in_groups", concatenate_in_groups},
    RewriteRule{"fuse_depthwise", fuse_depthwise},     RewriteRule{"multiply_with_bias", multiply_with_bias},
    RewriteRule{"multiply_halves", multiply_halves},   RewriteRule{"multiply_floats", multiply_floats},
};

}  // namespace

detail::Backend backend() { return {name, add_kernels, rules, keeps_whole, decomposed, finished, open, is_usable}; }

}  // namespace lamina::cuda
