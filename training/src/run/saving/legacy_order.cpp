// Keras 2 saves all weights of a layer or nested model in one list: the trainable ones, then the others. So their order
// depends on what was frozen at the time, and only their names can tell.

#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <numeric>

#include "run/saving/layer_weights.h"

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
  for (const LayerVariables& layer : variables_by_path(root)) {
    if (!is_adapter(layer.layer)) own[&layer.layer.body()] = layer.saved;
  }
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

/// The first few in the alphabet, for a message. The file's own order would suggest one that may be wrong.
std::vector<std::string> folders_in(const io::LegacyLayer& saved) {
  constexpr size_t most_shown = 8;
  std::set<std::string> all;
  for (const std::string& name : saved.weight_names) all.insert(name.substr(0, name.rfind('/')));
  std::vector<std::string> shown(all.begin(), all.end());
  if (shown.size() > most_shown) {
    shown.resize(most_shown);
    shown.emplace_back("…");
  }
  return shown;
}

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

/// Frozen as now, nothing frozen, and all frozen.
std::vector<Weights> possible_orders(const Layer& layer) {
  std::vector<Weights> orders(3, weights_of(layer));
  std::stable_partition(orders[0].begin(), orders[0].end(), [](const Weight& w) { return w.variable.trainable(); });
  std::stable_partition(orders[1].begin(), orders[1].end(),
                        [](const Weight& w) { return w.variable.role() == Role::weight; });
  return orders;
}

Variables variables_of(const Weights& weights) {
  Variables variables;
  for (const Weight& weight : weights) variables.push_back(weight.variable);
  return variables;
}

/// The first of those that fit best.
Variables likely_order(const std::vector<Weights>& orders, const io::LegacyLayer& saved) {
  return variables_of(
      *std::ranges::max_element(orders, {}, [&](const Weights& order) { return fit_of(order, saved); }));
}

bool holds_network(const Layer& layer) {
  const std::vector<Layer> inner = layer.layers();
  return layer.traits().is_model || std::any_of(inner.begin(), inner.end(), holds_network);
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
    const Variables variables = likely_order(possible_orders(members.at(name)), part);
    if (variables.size() != own.size()) return {};
    for (size_t i = 0; i < own.size(); ++i) ordered[own[i]] = variables[i];
  }
  return ordered;
}

/// A layer with weights inside nested models, and the folder of the file that an order gives its first weight.
struct Member {
  Layer layer;
  std::vector<Shape> shapes;
  std::string folder;
  size_t position;
};

void list_members(const Layer& layer, const std::map<const VariableState*, size_t>& positions,
                  const io::LegacyLayer& saved, std::vector<Member>& members) {
  if (holds_network(layer)) {
    for (const Layer& inner : layer.layers()) list_members(inner, positions, saved, members);
    return;
  }
  const Variables weights = layer.weights();
  if (weights.empty() || std::ranges::count(members, layer, &Member::layer) > 0) return;
  const size_t position = positions.at(weights[0].identity());
  Member& member = members.emplace_back(Member{layer, {}, folder_of(saved.weight_names[position]), position});
  for (const Variable& weight : weights) member.shapes.push_back(weight.shape());
}

/// "block2_conv10" is "blockconv" and {2, 10}.
std::pair<std::string, std::vector<double>> letters_and_numbers(std::string_view name) {
  std::pair<std::string, std::vector<double>> parts;
  bool is_in_number = false;
  for (const char c : name) {
    const bool is_digit = c >= '0' && c <= '9';
    if (is_digit && !is_in_number) parts.second.push_back(0);
    if (is_digit) parts.second.back() = 10 * parts.second.back() + (c - '0');
    if (!is_digit && c != '_') parts.first += c;
    is_in_number = is_digit;
  }
  return parts;
}

/// Whether the file's names show that `first` was made before `second`: Keras numbers the layers of a class as it makes
/// them, and people number theirs.
bool is_numbered_before(const std::string& first, const std::string& second) {
  const size_t differs = std::ranges::mismatch(first, second).in1 - first.begin();
  const size_t start = differs == 0 ? 0 : first.rfind('/', differs - 1) + 1;
  const auto part_of = [&](const std::string& folder) {
    return letters_and_numbers(std::string_view(folder).substr(start, folder.find('/', start) - start));
  };
  const auto one = part_of(first), other = part_of(second);
  return one.first == other.first && one.second < other.second;
}

bool has_own_name(const Member& member) {
  return ("/" + member.folder).find("/" + member.layer.name() + "/") != std::string::npos;
}

/// Two layers that could have changed places in the file by being frozen, if `order` is right; or nothing. That takes
/// two runs of layers with the same shapes, one right after the other.
std::optional<std::pair<Member, Member>> open_pair(const Layer& layer, const Weights& order,
                                                   const io::LegacyLayer& saved) {
  std::map<const VariableState*, size_t> positions;
  for (const Weight& weight : order) positions.emplace(weight.variable.identity(), positions.size());
  std::vector<Member> members;
  list_members(layer, positions, saved, members);
  std::vector<size_t> in_file(members.size());
  std::iota(in_file.begin(), in_file.end(), 0);
  std::ranges::sort(in_file, {}, [&](size_t index) { return members[index].position; });
  for (size_t period = 1; 2 * period <= members.size(); ++period) {
    for (size_t end = period, run = 0; end < members.size(); ++end) {
      run = members[in_file[end]].shapes == members[in_file[end - period]].shapes ? run + 1 : 0;
      if (run < period) continue;
      const auto [first, second] = std::minmax(in_file[end - period], in_file[end]);
      if (has_own_name(members[first]) && has_own_name(members[second])) continue;
      if (!is_numbered_before(members[first].folder, members[second].folder))
        return std::pair(members[first], members[second]);
    }
  }
  return {};
}

}  // namespace

Variables in_legacy_order(const Layer& layer, const io::LegacyLayer& saved, Freezing freezing) {
  if (Variables named = order_by_names(layer, saved); !named.empty()) return named;
  std::vector<Weights> orders = possible_orders(layer);
  if (freezing == Freezing::none) orders.erase(orders.begin());
  if (freezing != Freezing::not_known || !holds_network(layer)) return likely_order(orders, saved);

  int best = 0;
  for (const Weights& order : orders) best = std::max(best, fit_of(order, saved));
  // Whoever takes the weights says which shape does not fit.
  if (best == 0) return variables_of(orders[0]);
  std::optional<std::pair<Member, Member>> open;
  for (const Weights& order : orders) {
    if (fit_of(order, saved) < best) continue;
    open = open_pair(layer, order, saved);
    if (!open) return variables_of(order);
  }
  const auto& [first, second] = open.value();
  refuse(
      "it cannot be told whether its weights '{}' are those of '{}' or of '{}' in '{}': the shapes are the same, and "
      "Keras 2 lists frozen layers last. Give each layer of '{}' the name that it had then. The file has {}.",
      saved.weight_names[first.position], first.layer.name(), second.layer.name(), layer.name(), layer.name(),
      folders_in(saved));
}

}  // namespace lamina::detail
