#include "core/adaptation.h"
#include "network/network_body.h"

namespace lamina::detail {
namespace {

/// From the outermost model's inputs to those of a nested one.
using Approach = std::function<Tensors(const Tensors&)>;

void collect_calls(const NetworkBody& network, const Approach& approach, std::vector<AdaptableCall>& calls) {
  for (const SymbolicGraphNode* node : network.graph.calls) {
    const LayerCall* call = as_layer_call(*node);
    if (call == nullptr || !std::all_of(node->inputs.begin(), node->inputs.end(), [](const Tensor& input) {
          return symbolic_graph_value(input).node != nullptr;
        }))
      continue;
    const NetworkBody* inner = as_network(call->layer);
    if (inner == nullptr && as_adaptable(call->layer) == nullptr) continue;
    const size_t count = inner != nullptr ? std::min(inner->graph.inputs.size(), node->inputs.size()) : 1;
    const Tensors taken(node->inputs.begin(), node->inputs.begin() + static_cast<int64_t>(count));
    const Approach further = [approach, inputs = network.graph.inputs, taken](const Tensors& values) {
      return CallGraph::between(inputs, taken).run(approach(values));
    };
    if (inner != nullptr) {
      collect_calls(*inner, further, calls);
    } else {
      calls.push_back({call->layer, [further](const Tensors& values) { return further(values).at(0); }});
    }
  }
}

}  // namespace

std::vector<AdaptableCall> adaptable_calls(const Network& network) {
  std::vector<AdaptableCall> calls;
  collect_calls(
      network_body(network), [](const Tensors& values) { return values; }, calls);
  return calls;
}

}  // namespace lamina::detail
