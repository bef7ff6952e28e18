// Keras 2 saves all weights of a layer or nested model in one list: the trainable ones, then the others. So their order
// depends on what was frozen at the time, and only their names can tell.

#include <lamina/layers/detail/inspect.h>

#include <algorithm>

#include "saving/layer_weights.h"

namespace lamina::detail {
namespace {

struct Weight {
  Variable variable;
  const LayerBase* owner;
};
using Weights = std::vector<Weight>;

/// Parents first, as `Layer::weights` has them.
Weights weights_of(const Layer& root) {
  std::map<const LayerBase*, Variables> own;
  for (const LayerVariables& layer : variables_by_path(root)) own[&layer.layer.body()] = layer.saved;
  Weights weights;
  std::vector<Layer> pending = {root};
  while (!pending.empty()) {
    const Layer layer = pending.back();
    pending.pop_back();
    const auto found = own.extract(&layer.body());
    if (found.empty()) continue;
    for (const Variable& variable : found.mapped()) weights.push_back({variable, &layer.body()});
    const std::vector<Layer> inner = layer.layers();
    pending.insert(pending.end(), inner.rbegin(), inner.rend());
  }
  return weights;
}

std::string folder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

/// 0 if the shapes differ, 2 if each layer's weights also lie in one folder, else 1.
int fit_of(const Weights& weights, const io::LegacyLayer& saved) {
  if (weights.size() != saved.values.size()) return 0;
  std::map<const LayerBase*, std::string> folders;
  int fit = 2;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].variable.shape() != saved.values[i].shape()) return 0;
    const std::string folder = folder_of(saved.weight_names[i]);
    if (folders.try_emplace(weights[i].owner, folder).first->second != folder) fit = 1;
  }
  return fit;
}

/// The order that fits best of three: frozen as now, nothing frozen, and all frozen.
Variables likely_order(const Layer& layer, const io::LegacyLayer& saved) {
  std::vector<Weights> orders(3, weights_of(layer));
  std::stable_partition(orders[0].begin(), orders[0].end(), [](const Weight& w) { return w.variable.trainable(); });
  std::stable_partition(orders[1].begin(), orders[1].end(),
                        [](const Weight& w) { return w.variable.role() == Role::weight; });
  const auto best = std::max_element(orders.begin(), orders.end(), [&](const Weights& a, const Weights& b) {
    return fit_of(a, saved) < fit_of(b, saved);
  });
  Variables variables;
  for (const Weight& weight : *best) variables.push_back(weight.variable);
  return variables;
}

bool holds_network(const Layer& layer) {
  const std::vector<Layer> inner = layer.layers();
  return is_network(layer) || std::any_of(inner.begin(), inner.end(), holds_network);
}

/// The layers with weights inside nested models, by name. False if two have one name.
bool collect_members(const Layer& layer, std::map<std::string, Layer>& members) {
  if (!holds_network(layer))
    return layer.weights().empty() || members.try_emplace(layer.name(), layer).first->second == layer;
  const std::vector<Layer> inner = layer.layers();
  return std::all_of(inner.begin(), inner.end(), [&](const Layer& each) { return collect_members(each, members); });
}

/// The member that a weight's name holds. Its name may span several parts, as "conv1_bn" does in "conv1/bn/gamma:0".
std::string member_in(const std::string& weight, const std::map<std::string, Layer>& members) {
  std::string best;
  for (size_t start = 0, next = 0; (next = weight.find('/', start)) != std::string::npos; start = next + 1) {
    for (size_t end = next; end != std::string::npos; end = weight.find('/', end + 1)) {
      std::string name = weight.substr(start, end - start);
      std::replace(name.begin(), name.end(), '/', '_');
      if (name.size() >= best.size() && members.contains(name)) best = name;
    }
  }
  return best;
}

/// Empty unless the names account for every weight.
Variables order_by_names(const Layer& layer, const io::LegacyLayer& saved) {
  std::map<std::string, Layer> members;
  if (!holds_network(layer) || !collect_members(layer, members)) return {};
  std::map<std::string, std::vector<size_t>> positions;
  for (size_t i = 0; i < saved.values.size(); ++i) positions[member_in(saved.weight_names[i], members)].push_back(i);
  if (positions.contains("") || positions.size() != members.size()) return {};
  Variables ordered(saved.values.size());
  for (const auto& [name, own] : positions) {
    io::LegacyLayer part;
    for (const size_t i : own) {
      part.weight_names.push_back(saved.weight_names[i]);
      part.values.push_back(saved.values[i]);
    }
    const Variables variables = likely_order(members.at(name), part);
    if (variables.size() != own.size()) return {};
    for (size_t i = 0; i < own.size(); ++i) ordered[own[i]] = variables[i];
  }
  return ordered;
}

}  // namespace

Variables in_legacy_order(const Layer& layer, const io::LegacyLayer& saved) {
  const Variables named = order_by_names(layer, saved);
  return named.empty() ? likely_order(layer, saved) : named;
}

}  // namespace lamina::detail
