#include "run/saving/adapters.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/base/numbered_arrays.h"

namespace lamina::detail {
namespace {

constexpr auto adapters_key = "lora";

struct AdaptedLayer {
  std::string path;
  const AdapterBody* adapter;
};

std::vector<AdaptedLayer> adapted_layers(const Layer& model) {
  std::vector<AdaptedLayer> found;
  for (const LayerVariables& each : variables_by_path(model)) {
    if (const AdapterBody* adapter = adapter_of(each.layer)) found.push_back({each.path, adapter});
  }
  return found;
}

std::string parts_key(const std::string& path) { return path + "/lora"; }
Variables parts_of(const AdapterBody& adapter) { return {adapter.kernel, adapter.a, adapter.b}; }

Config config_of(const AdapterSettings& settings) {
  return Config::map({{"rank", settings.rank},
                      {"alpha", settings.alpha},
                      {"split", settings.split},
                      {"in_config", settings.is_in_config}});
}

std::optional<AdapterSettings> adapter_in(const io::ModelFile& file, const std::string& path) {
  const Config* all = file.extra_state.find(adapters_key);
  const Config* saved = all != nullptr ? all->find(path) : nullptr;
  if (saved == nullptr) return {};
  AdapterSettings settings;
  read_value(saved->at("rank"), settings.rank);
  read_value(saved->at("alpha"), settings.alpha);
  read_value(saved->at("split"), settings.split);
  read_value(saved->at("in_config"), settings.is_in_config);
  return settings;
}

/// The kernel, `a` and `b` of an adapter that the checkpoint has.
Tensors saved_parts(const io::ModelFile& file, const std::string& path, int rank) {
  Tensors parts = numbered_in(file, parts_key(path));
  require(parts.size() == 3 && parts[2].rank() > 0 && parts[2].shape()[0] == rank,
          "it lacks the arrays '{}' of an adapter of rank {}.", parts_key(path), rank);
  return file.read_deferred ? file.read_deferred(parts) : parts;
}

}  // namespace

Config adapter_settings_of(const Layer& model) {
  Config all = Config::map();
  for (const auto& [path, adapter] : adapted_layers(model)) all.set(path, config_of(adapter->settings));
  return all.keys().empty() ? Config() : all;
}

WeightValues merged_kernels(const Layer& model) {
  WeightValues kernels;
  for (const auto& [path, adapter] : adapted_layers(model))
    kernels[adapter->kernel.identity()] = adapter->merged(adapter->kernel, adapter->a, adapter->b);
  return kernels;
}

Variables trainable_weights_in_config(const Model& model) {
  Variables weights = model.trainable_weights();
  for (const auto& [path, adapter] : adapted_layers(model)) {
    if (adapter->settings.is_in_config) continue;
    std::erase(weights, adapter->a);
    std::erase(weights, adapter->b);
  }
  return weights;
}

void write_adapters(const Layer& model, io::ModelFile& file) {
  const Config settings = adapter_settings_of(model);
  if (settings.is_null()) return;
  file.extra_state.set(adapters_key, settings);
  for (const auto& [path, adapter] : adapted_layers(model)) add_numbered(file, parts_key(path), parts_of(*adapter));
}

void add_adapters_of(const io::ModelFile& file, const Layer& model) {
  for (const LayerVariables& each : variables_by_path(model)) {
    const std::optional<AdapterSettings> settings = adapter_in(file, each.path);
    LoraHost* host = as_lora_host(each.layer);
    if (!settings || host == nullptr || host->adapter() != nullptr) continue;
    // A rank that the file's arrays do not bear out must not be allocated.
    saved_parts(file, each.path, settings->rank);
    host->add_adapter(*settings);
  }
}

bool has_adapters_of(const io::ModelFile& file, const Layer& model) {
  return std::ranges::all_of(variables_by_path(model), [&](const LayerVariables& each) {
    const std::optional<AdapterSettings> saved = adapter_in(file, each.path);
    const AdapterBody* own = adapter_of(each.layer);
    if (own != nullptr && !own->settings.is_in_config) return saved == own->settings;
    return !saved || saved->is_in_config;
  });
}

Variables restore_adapter(Restoration& restoration, const Layer& layer, const io::ModelFile& file,
                          const std::optional<std::string>& path) {
  const AdapterBody* adapter = adapter_of(layer);
  if (adapter == nullptr) return {};
  if (path && adapter_in(file, *path) == adapter->settings) {
    restoration.add(parts_of(*adapter), saved_parts(file, *path, adapter->settings.rank),
                    format_text("the adapter of '{}'", layer.name()));
  } else {
    // Keras zeroes `a` too, after which neither gets a gradient.
    restoration.add_last([b = adapter->b] { b.assign(0); });
  }
  return {adapter->a, adapter->b};
}

void replace_adapter_values(io::ModelFile& file, const Layer& model, WeightValues& values) {
  const EagerScope outside_traces;
  for (const auto& [path, adapter] : adapted_layers(model)) {
    const Variables variables = parts_of(*adapter);
    Tensors parts = saved_parts(file, path, adapter->settings.rank);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (const auto found = values.find(variables[i].identity()); found != values.end()) parts[i] = found->second;
    }
    add_numbered(file, parts_key(path), parts);
    values[adapter->kernel.identity()] = adapter->merged(parts[0], parts[1], parts[2]);
  }
}

}  // namespace lamina::detail
