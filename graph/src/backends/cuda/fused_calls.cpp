#include "backends/cuda/fused_calls.h"

#include <unordered_set>

namespace lamina::cuda {

std::vector<detail::OpCall> fused_calls(const Tensors& outputs, const Expressions& expressions) {
  std::vector<const detail::Node*> nodes;
  std::unordered_set<const detail::Node*> known;
  const auto add = [&](const Tensor& value, bool is_output) {
    const Expressions::Expression* found = expressions.find(value);
    if (found != nullptr && (is_output || !found->is_stored) && known.insert(found->node).second)
      nodes.push_back(found->node);
  };
  for (const Tensor& output : outputs) add(output, true);
  std::vector<detail::OpCall> calls;
  while (!nodes.empty()) {
    const detail::Node& node = *nodes.back();
    nodes.pop_back();
    calls.push_back({node.op, specs_of(node.inputs)});
    for (const Tensor& input : node.inputs) add(input, false);
  }
  return calls;
}

}  // namespace lamina::cuda
