// A Trainer's checkpoint. docs/reference/own-steps.md lists its paths.

#include "run/tracked_state.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <map>
#include <unordered_set>

#include "core/encoding/tokenizers.h"
#include "core/optimizers/saved_state.h"
#include "core/optimizers/state.h"
#include "run/saving/data_meaning.h"

namespace lamina::detail {
namespace {

struct Group {
  /// The class of a layer or optimizer, which a checkpoint must match.
  std::string kind;
  Variables variables;
  /// Whose these are, if they are slots.
  const OptimizerState::WeightState* slots = nullptr;
};
using Groups = std::map<std::string, Group>;
/// Whether to list the slots, at this path, that an optimizer has or would make for a weight.
using SlotFilter = std::function<bool(const std::string& path, const Optimizer& optimizer, const Variable& weight)>;

bool has_slots(const std::string& /*path*/, const Optimizer& optimizer, const Variable& weight) {
  return optimizer.has_slots(weight);
}

void add_slots(const TrackedState& state, const SlotFilter& is_listed, Groups& groups) {
  Groups slots;
  std::unordered_set<const VariableState*> seen;
  for (const auto& [path, group] : groups) {
    for (size_t i = 0; i < group.variables.size(); ++i) {
      const Variable& weight = group.variables[i];
      if (!seen.insert(weight.identity()).second) continue;
      for (const auto& [name, optimizer] : state.optimizers) {
        const std::string slot_path = format_text("slots/{}/{}/{}", name, path, i);
        if (is_listed(slot_path, optimizer, weight))
          slots[slot_path] = {"slots", optimizer.slots(weight), &optimizer.state().of(weight)};
      }
    }
  }
  groups.merge(slots);
}

Groups groups_of(const TrackedState& state, const SlotFilter& lists_slots) {
  const EagerScope outside_traces;
  Groups groups;
  for (const auto& [name, root] : state.layers) {
    for (const LayerVariables& layer : variables_by_path(root)) {
      const std::string path = layer.path.empty() ? name : format_text("{}/{}", name, layer.path);
      if (!layer.saved.empty()) groups["layers/" + path] = {layer.layer.class_name(), layer.saved};
      if (!layer.unsaved.empty()) groups["layer_state/" + path] = {layer.layer.class_name(), layer.unsaved};
    }
  }
  for (const auto& [name, variable] : state.variables) groups["variables/" + name] = {"variable", {variable}};
  add_slots(state, lists_slots, groups);
  for (const auto& [name, optimizer] : state.optimizers)
    groups["optimizers/" + name] = {optimizer.config().class_name(), own_variables(optimizer)};
  for (const auto& [name, metric] : state.metrics) groups["metrics/" + name] = {"metric", metric.variables()};
  return groups;
}

std::string advice_on_building(const TrackedState& state) {
  for (const auto& [name, layer] : state.layers) {
    if (!layer.built()) return format_text(" '{}' has no weights yet: start it with an Input, or call it once.", name);
  }
  return "";
}

}  // namespace

Variables TrackedState::all_variables() const {
  Variables all;
  for (const auto& [path, group] : groups_of(*this, has_slots))
    all.insert(all.end(), group.variables.begin(), group.variables.end());
  return all;
}

Config TrackedState::settings() const {
  Config of_layers = Config::map(), of_optimizers = Config::map(), exclusions = Config::map();
  for (const auto& [name, layer] : layers) {
    try {
      of_layers.set(name, layer.config());
    } catch (const InputError&) {
      of_layers.set(name, layer.class_name());  // a trainer's layers need not be savable
    }
  }
  for (const auto& [name, optimizer] : optimizers) {
    of_optimizers.set(name, optimizer.config());
    if (Config excluded = optimizer.state().exclusions(); !excluded.is_null())
      exclusions.set(name, std::move(excluded));
  }
  Config all = Config::map({{"model", of_layers}, {"optimizers", of_optimizers}});
  if (!exclusions.keys().empty()) all.set("exclude_from_weight_decay", std::move(exclusions));
  return all;
}

io::ModelFile TrackedState::snapshot() const {
  const EagerScope outside_traces;
  io::ModelFile file = {.extra_state = Config::map({{"written_by", "Trainer"}})};
  for (const auto& [key, group] : groups_of(*this, has_slots))
    file.weights[key] = {group.kind, {group.variables.begin(), group.variables.end()}};
  require(!file.weights.empty(), "the trainer tracks no variable, so there is nothing to save.{}",
          advice_on_building(*this));
  for (const auto& [name, root] : layers) {
    add_vocabularies_to(file, root, format_text("layers/{}/", name));
    add_tokenizers_to(file, root, format_text("layers/{}/", name));
  }
  return file;
}

Restoration TrackedState::restoration(const io::ModelFile& file) const {
  const EagerScope outside_traces;
  const Config* writer = file.extra_state.find("written_by");
  require(writer != nullptr && *writer == "Trainer",
          "this is no checkpoint of a Trainer. Load a model's file with that model's load_weights.");
  const Groups groups =
      groups_of(*this, [&](const std::string& key, const Optimizer& optimizer, const Variable& weight) {
        return file.weights.contains(key) || optimizer.has_slots(weight);
      });
  Restoration restoration;
  for (const auto& [key, group] : groups) {
    const auto saved = file.weights.find(key);
    if (saved == file.weights.end()) {
      require(key.starts_with("slots/"), "the trainer tracks '{}', which the file lacks.", key);
      // The weight had not been trained when the file was written.
      restoration.add_last([slots = group.slots] { slots->reset(); });
      continue;
    }
    require(saved->second.name == group.kind, "'{}' is {} in the trainer, but {} in the file.", key, group.kind,
            saved->second.name);
    // Some metrics make their variables at their first batch.
    if (group.kind == "metric" && (group.variables.empty() || saved->second.values.empty())) continue;
    restoration.add(group.variables, saved->second.values, format_text("'{}'", key));
  }
  for (const auto& entry : file.weights) {
    if (!groups.contains(entry.first))
      refuse("the file has '{}', which the trainer lacks.{}", entry.first, advice_on_building(*this));
  }
  for (const auto& [name, root] : layers)
    add_vocabularies_from(restoration, file, root, format_text("layers/{}/", name));
  return restoration;
}

}  // namespace lamina::detail
