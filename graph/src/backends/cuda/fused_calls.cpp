#include "backends/cuda/fused_calls.h"

#include <unordered_set>

#include "backends/cuda/fusible_ops.h"
#include "ops/conv.h"

namespace lamina::cuda {
namespace {

/// A profile knows the arithmetic of a convolution, but not the op that stands for a depthwise one.
detail::OpCall counted_call(const detail::Node& node) {
  const auto* over = node.op->as<OverWindow>();
  if (over == nullptr || !over->job.starts_with("depthwise")) return {node.op, specs_of(node.inputs)};
  const Spec kernel = node.inputs[1].spec();
  return {std::make_shared<OpOf<prim::Conv>>(prim::Conv{over->window}), {{over->input_shape, kernel.dtype}, kernel}};
}

}  // namespace

std::vector<detail::OpCall> fused_calls(const Tensors& inputs, const Tensors& outputs, const Expressions& expressions) {
  std::vector<const detail::Node*> nodes;
  std::unordered_set<const detail::Node*> known;
  for (const Tensor& input : inputs) {
    if (const Expressions::Expression* earlier = expressions.find(input)) known.insert(earlier->node);
  }
  const auto add = [&](const Tensor& value) {
    const Expressions::Expression* found = expressions.find(value);
    if (found != nullptr && known.insert(found->node).second) nodes.push_back(found->node);
  };
  for (const Tensor& output : outputs) add(output);
  std::vector<detail::OpCall> calls;
  while (!nodes.empty()) {
    const detail::Node& node = *nodes.back();
    nodes.pop_back();
    calls.push_back(counted_call(node));
    for (const Tensor& input : node.inputs) add(input);
  }
  return calls;
}

}  // namespace lamina::cuda
