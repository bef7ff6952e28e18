#include "core/model/weight_flow.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>

namespace lamina::detail {
namespace {

/// The nearest layers with weights and the lookups behind a value. An empty handle stands for the model's inputs.
using Upstream = std::vector<Layer>;

void add_once(std::vector<Layer>& layers, const Layer& layer) {
  if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
}

Upstream follow_calls(const Network& network, const std::vector<Upstream>& inputs, WeightFlow& flow) {
  std::vector<Upstream> results;
  Upstream outputs;
  for (const CallSummary& call : calls_of(network)) {
    std::vector<Upstream> taken;
    for (const size_t source : call.sources) taken.push_back(results[source]);
    if (results.size() < std::min(inputs.size(), network.inputs().size())) taken = {inputs[results.size()]};
    Upstream behind;
    for (const Upstream& each : taken) {
      for (const Layer& layer : each) add_once(behind, layer);
    }
    if (call.nested) {
      behind = follow_calls(*call.nested, taken, flow);
    } else if (call.layer && as_lookup(*call.layer) != nullptr) {
      add_once(behind, *call.layer);
    } else if (call.layer && !call.layer->weights().empty()) {
      for (const Layer& layer : behind) {
        if (layer == Layer()) {
          add_once(flow.first, *call.layer);
        } else if (as_lookup(layer) != nullptr) {
          add_once(flow.after_lookup[&layer.body()], *call.layer);
        }
      }
      behind = {*call.layer};
    }
    for (const Layer& layer : call.is_output ? behind : Upstream()) add_once(outputs, layer);
    results.push_back(std::move(behind));
  }
  return outputs;
}

}  // namespace

WeightFlow::WeightFlow(const Network& model) {
  last = follow_calls(model, std::vector(model.inputs().size(), Upstream(1)), *this);
  std::erase_if(last, [](const Layer& layer) { return layer == Layer() || as_lookup(layer) != nullptr; });
}

}  // namespace lamina::detail
