#include "run/saving/layer_weights.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <set>

#include "run/saving/adapters.h"
#include "run/saving/quantized_layers.h"

namespace lamina::detail {
namespace {

std::string described(const Layer& layer) { return format_text("{} '{}'", layer.class_name(), layer.name()); }

/// Takes the layers that fit. A misfit is refused, or else listed.
class Taker {
 public:
  Taker(Restoration& restoration, bool skip_mismatch) : restoration_(restoration), skip_mismatch_(skip_mismatch) {}

  bool take(const Variables& variables, const Tensors& values, const std::string& owner) {
    try {
      Restoration().add(variables, values, owner);
    } catch (const InputError& error) {
      misfit(error.cause());
      return false;
    }
    restoration_.add(variables, values, owner);
    for (const Variable& variable : variables) loaded.variables.insert(variable.identity());
    return true;
  }

  void misfit(const std::string& cause) {
    require(skip_mismatch_, "{}", cause);
    loaded.left_out.push_back(cause);
  }
  void absent(const std::string& owner) { loaded.left_out.push_back(owner + " is not in the file."); }

  void require_any() const {
    require(!loaded.variables.empty() || loaded.left_out.empty(), "none of its weights fits the model. For one, {}",
            loaded.left_out.empty() ? "" : loaded.left_out.front());
  }

  LoadedLayers loaded;
  Freezing freezing = Freezing::as_now;

 private:
  Restoration& restoration_;
  bool skip_mismatch_;
};

constexpr std::string_view member_prefix = "layers/";

std::string joined(const std::string& parent, const std::string& child) {
  return parent.empty() ? child : format_text("{}/{}", parent, child);
}

/// The groups of a Keras 3 file that are layers of some model, by their names.
class NamedGroups {
 public:
  explicit NamedGroups(const io::Weights& weights) {
    for (const auto& [path, group] : weights) {
      const std::string folder = path.substr(0, path.rfind('/') + 1);
      if (folder == member_prefix || folder.ends_with("/layers/")) paths_[group.name].push_back(path);
    }
  }

  std::optional<std::string> in_model(const std::string& model_path, const std::string& name) const {
    const std::string folder = joined(model_path, std::string(member_prefix));
    for (const std::string& path : paths_named(name)) {
      if (path.starts_with(folder) && path.find('/', folder.size()) == std::string::npos) return path;
    }
    return {};
  }

  std::optional<std::string> anywhere(const Layer& layer) const {
    const std::vector<std::string> paths = paths_named(layer.name());
    require(paths.size() <= 1 || layer.weights().empty() || layer.traits().is_model,
            "the file has several layers named '{}': {}.", layer.name(), paths);
    return paths.size() == 1 ? std::optional(paths[0]) : std::nullopt;
  }

 private:
  std::vector<std::string> paths_named(const std::string& name) const {
    const auto found = paths_.find(name);
    return found != paths_.end() ? found->second : std::vector<std::string>();
  }

  std::map<std::string, std::vector<std::string>> paths_;
};

/// For each of `layers`, its path in the file, if it has one there.
std::vector<std::optional<std::string>> paths_in_file(const std::vector<LayerVariables>& layers,
                                                      const io::Weights& weights, Matching matching) {
  const NamedGroups groups(weights);
  std::vector<std::optional<std::string>> found = {""};
  std::vector<size_t> ancestors = {0};
  for (size_t i = 1; i < layers.size(); ++i) {
    const LayerVariables& layer = layers[i];
    while (ancestors.size() > 1 && !layer.path.starts_with(layers[ancestors.back()].path + "/")) ancestors.pop_back();
    const std::string& own_parent = layers[ancestors.back()].path;
    const std::optional<std::string> parent = found[ancestors.back()];
    const std::string step = layer.path.substr(own_parent.empty() ? 0 : own_parent.size() + 1);
    std::optional<std::string> path = parent ? std::optional(joined(*parent, step)) : std::nullopt;
    if (matching != Matching::by_position && step.starts_with(member_prefix)) {
      const auto named = parent ? groups.in_model(*parent, layer.layer.name()) : std::nullopt;
      if (named || matching == Matching::by_name) path = named ? named : groups.anywhere(layer.layer);
    }
    found.push_back(std::move(path));
    ancestors.push_back(i);
  }
  return found;
}

/// A nested model that was compiled has its own optimizer and metrics, which are of no use here.
bool holds_layer_weights(const std::string& path, const io::VariableGroup& group) {
  return path.starts_with(member_prefix) && !group.values.empty() && path.find("/optimizer") == std::string::npos &&
         path.find("metrics/") == std::string::npos;
}

void take_groups(Taker& taker, const Layer& model, const io::ModelFile& file, Matching matching) {
  const std::vector<LayerVariables> layers = variables_by_path(model);
  const std::vector<std::optional<std::string>> paths = paths_in_file(layers, file.weights, matching);
  std::set<std::string> used, taken;
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerVariables& layer = layers[i];
    const std::optional<std::string>& path = paths[i];
    if (is_adapter(layer.layer)) continue;
    if (!path) {
      if (!layer.saved.empty()) taker.absent(described(layer.layer));
      continue;
    }
    const auto group = file.weights.find(*path);
    const Tensors values =
        group != file.weights.end() ? values_in_form_of(layer.layer, group->second.values) : Tensors();
    if (taker.take(layer.saved, values, described(layer.layer))) taken.insert(*path);
    used.insert(*path);
    if (group != file.weights.end()) taker.loaded.paths[&layer.layer.body()] = *path;
    for (size_t index = 0; matching != Matching::by_name && index < layer.unsaved.size(); ++index) {
      const auto array = file.extra_arrays.find(unsaved_key(*path, index));
      if (array != file.extra_arrays.end()) taker.take({layer.unsaved[index]}, {array->second}, described(layer.layer));
    }
  }
  taker.loaded.uses_whole_file = std::ranges::all_of(file.weights, [&](const auto& entry) {
    return !holds_layer_weights(entry.first, entry.second) || taken.contains(entry.first);
  });
  for (const auto& [path, group] : file.weights) {
    if (matching == Matching::by_name || !holds_layer_weights(path, group) || used.contains(path)) continue;
    taker.misfit(format_text("the file has weights for '{}' ({}), which the model lacks.", group.name, path));
  }
}

std::vector<Layer> layers_with_weights(const Layer& model) {
  std::vector<Layer> layers;
  std::set<const LayerBase*> seen;
  for (const Layer& layer : model.layers()) {
    if (!layer.weights().empty() && seen.insert(&layer.body()).second) layers.push_back(layer);
  }
  return layers;
}

void take_legacy_layer(Taker& taker, const Layer& layer, const io::LegacyLayer& saved) {
  taker.take(in_legacy_order(layer, saved, taker.freezing), saved.values, described(layer));
}

using LegacyNames = std::map<std::string, const io::LegacyLayer*>;

void take_legacy_by_name(Taker& taker, const Layer& model, const LegacyNames& saved, Matching matching) {
  for (const Layer& layer : layers_with_weights(model)) {
    if (const auto found = saved.find(layer.name()); found != saved.end()) {
      take_legacy_layer(taker, layer, *found->second);
    } else if (matching == Matching::own_file) {
      taker.misfit(format_text("the file has no weights for {}.", described(layer)));
    } else if (layer.traits().is_model) {
      take_legacy_by_name(taker, layer, saved, matching);
    } else {
      taker.absent(described(layer));
    }
  }
}

void take_legacy(Taker& taker, const Layer& model, const std::vector<io::LegacyLayer>& all, Matching matching) {
  std::vector<const io::LegacyLayer*> saved;
  LegacyNames by_name;
  for (const io::LegacyLayer& layer : all) {
    if (!layer.values.empty()) by_name[layer.name] = saved.emplace_back(&layer);
  }
  const std::vector<Layer> layers = layers_with_weights(model);
  if (matching != Matching::by_position) take_legacy_by_name(taker, model, by_name, matching);
  if (matching == Matching::by_name) return;
  require(layers.size() == saved.size(), "the model has {} layers with weights, but the file has {}.{}", layers.size(),
          saved.size(), matching == Matching::by_position ? " To load those that they share, use by_name." : "");
  for (size_t i = 0; matching == Matching::by_position && i < layers.size(); ++i)
    take_legacy_layer(taker, layers[i], *saved[i]);
}

bool has_frozen_layer(const Config& config) {
  if (config.is_list()) return std::ranges::any_of(config.items(), has_frozen_layer);
  return config.is_map() && std::ranges::any_of(config.keys(), [&](const std::string& key) {
           return key == "trainable" ? config.at(key) == Config(false) : has_frozen_layer(config.at(key));
         });
}

}  // namespace

bool LoadedLayers::has(const Layer& layer) const {
  return std::ranges::any_of(layer.weights(),
                             [&](const Variable& weight) { return variables.contains(weight.identity()); });
}

Freezing freezing_in(const io::ModelFile& file) {
  return file.architecture.is_null() || has_frozen_layer(file.architecture) ? Freezing::not_known : Freezing::none;
}

LoadedLayers add_layer_weights(Restoration& restoration, const Layer& model, const io::ModelFile& file,
                               Matching matching, bool skip_mismatch, Freezing freezing) {
  Taker taker(restoration, skip_mismatch);
  taker.freezing = freezing;
  if (file.legacy_layers) {
    take_legacy(taker, model, *file.legacy_layers, matching);
  } else {
    take_groups(taker, model, file, matching);
  }
  taker.require_any();
  LoadedLayers& loaded = taker.loaded;
  for (const LayerVariables& each : variables_by_path(model)) {
    if (adapter_of(each.layer) == nullptr || !loaded.has(each.layer)) continue;
    const auto path = loaded.paths.find(&each.layer.body());
    for (const Variable& weight : restore_adapter(
             restoration, each.layer, file, path != loaded.paths.end() ? std::optional(path->second) : std::nullopt))
      loaded.variables.insert(weight.identity());
  }
  return std::move(taker.loaded);
}

void quantize_as_saved(const Layer& model, const io::ModelFile& file) {
  const auto has_int8 = [](const auto& group) {
    return std::ranges::count(group.second.values, DType::int8, &Tensor::dtype) > 0;
  };
  if (std::ranges::none_of(file.weights, has_int8)) return;
  const std::vector<LayerVariables> layers = variables_by_path(model);
  adopt_quantization(layers, paths_in_file(layers, file.weights, Matching::own_file), file);
}

bool has_same_layer_names(const Layer& model, const io::ModelFile& file) {
  if (!file.legacy_layers) return false;
  std::set<std::string> here, there;
  for (const Layer& layer : layers_with_weights(model)) here.insert(layer.name());
  for (const io::LegacyLayer& layer : *file.legacy_layers) {
    if (!layer.values.empty()) there.insert(layer.name);
  }
  return here == there;
}

Variables keras2_trainable_weights(const Model& model, const io::ModelFile& file) {
  if (!file.legacy_layers || !model.trainable()) return model.trainable_weights();
  Variables ordered;
  std::set<const VariableState*> seen;
  for (const io::LegacyLayer& saved : *file.legacy_layers) {
    if (saved.values.empty()) continue;
    for (const Variable& weight : in_legacy_order(model.get_layer(saved.name), saved, Freezing::as_now)) {
      if (weight.trainable() && seen.insert(weight.identity()).second) ordered.push_back(weight);
    }
  }
  return ordered;
}

}  // namespace lamina::detail
