#include "network/extent.h"

#include <algorithm>

#include "network/network_body.h"

namespace lamina::detail {
namespace {

constexpr int64_t most_calls = 100'000;
/// Each level takes three of a model file's JSON, which may have 200.
constexpr int deepest = 50;

/// A layer for each call that it makes.
std::vector<Layer> called_by(const Layer& layer) {
  const NetworkBody* network = as_network(layer);
  if (network == nullptr || network->is_sequential) return layer.layers();
  std::vector<Layer> called;
  for (const SymbolicGraphNode* node : network->graph.calls) {
    if (const LayerCall* call = as_layer_call(*node)) called.push_back(call->layer);
  }
  return called;
}

}  // namespace

NetworkExtent::Extent NetworkExtent::extent_of(const Layer& layer) {
  if (const auto found = known_.find(&layer.body()); found != known_.end()) return found->second;
  Extent extent = {.calls = 1};
  for (const Layer& called : called_by(layer)) {
    const Extent inner = extent_of(called);
    extent = {extent.calls + inner.calls, std::max(extent.depth, inner.depth + 1)};
  }
  // It traces its layer once more, to see whether that keeps state.
  if (layer.class_name() == "TimeDistributed") extent.calls = std::min(2 * extent.calls, most_calls + 1);
  return known_[&layer.body()] = extent;
}

void NetworkExtent::add_call(const Layer& layer, const Location& where) {
  const Extent extent = extent_of(layer);
  if (extent.depth > deepest) refuse_at(where, "models and wrappers are nested deeper than the limit of {}.", deepest);
  calls_ += extent.calls;
  if (calls_ > most_calls)
    refuse_at(where, "the model, with those in it, makes more layer calls than the limit of {}.", most_calls);
}

}  // namespace lamina::detail
