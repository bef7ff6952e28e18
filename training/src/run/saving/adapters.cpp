#include "run/saving/adapters.h"

#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>

#include <algorithm>

#include "core/base/numbered_arrays.h"
#include "run/saving/quantized_layers.h"

namespace lamina::detail {
namespace {

constexpr auto adapters_key = "lora";

struct AdaptedLayer {
  std::string path;
  const AdapterBody* adapter;
  Layer layer;
};

std::vector<AdaptedLayer> adapted_layers(const Layer& model) {
  std::vector<AdaptedLayer> found;
  for (const LayerVariables& each : variables_by_path(model)) {
    if (const AdapterBody* adapter = adapter_of(each.layer)) found.push_back({each.path, adapter, each.layer});
  }
  return found;
}

std::string parts_key(const std::string& path) { return path + "/lora"; }
bool is_quantized(const Layer& layer) { return quantization_of(layer) != Quantization::none; }

/// The kernel, `a` and `b`. A quantized layer's other variables follow, since merging changes its scales.
Variables parts_of(const Layer& layer) {
  const AdapterBody& adapter = *adapter_of(layer);
  Variables parts = is_quantized(layer) ? as_quantizable(layer)->saved_variables() : Variables(1, adapter.kernel);
  parts.insert(parts.begin() + 1, {adapter.a, adapter.b});
  return parts;
}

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

/// The parts of an adapter that the checkpoint has.
Tensors saved_parts(const io::ModelFile& file, const std::string& path, int rank) {
  Tensors parts = numbered_in(file, parts_key(path));
  require(parts.size() >= 3 && parts[2].rank() > 0 && parts[2].shape()[0] == rank,
          "it lacks the arrays '{}' of an adapter of rank {}.", parts_key(path), rank);
  return file.read_deferred ? file.read_deferred(parts) : parts;
}

}  // namespace

Config adapter_settings_of(const Layer& model) {
  Config all = Config::map();
  for (const auto& [path, adapter, layer] : adapted_layers(model)) all.set(path, config_of(adapter->settings));
  return all.keys().empty() ? Config() : all;
}

WeightValues merged_kernels(const Layer& model) {
  WeightValues kernels;
  for (const auto& [path, adapter, layer] : adapted_layers(model)) {
    if (!is_quantized(layer))
      kernels[adapter->kernel.identity()] = adapter->merged(adapter->kernel, adapter->a, adapter->b);
  }
  return kernels;
}

Variables trainable_weights_in_config(const Model& model) {
  Variables weights = model.trainable_weights();
  for (const auto& [path, adapter, layer] : adapted_layers(model)) {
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
  for (const auto& [path, adapter, layer] : adapted_layers(model))
    add_numbered(file, parts_key(path), stored_values(parts_of(layer)));
}

void add_adapters_of(const io::ModelFile& file, const Layer& model) {
  for (const LayerVariables& each : variables_by_path(model)) {
    const std::optional<AdapterSettings> settings = adapter_in(file, each.path);
    LoraHost* host = as_lora_host(each.layer);
    if (!settings || host == nullptr || host->adapter() != nullptr) continue;
    // A rank that the file's arrays do not bear out must not be allocated.
    const Tensors parts = saved_parts(file, each.path, settings->rank);
    if (parts[0].dtype() == DType::int8 && as_quantizable(each.layer) != nullptr && !is_quantized(each.layer))
      as_quantizable(each.layer)->quantize(Quantization::int8_weights, /*keeps_values=*/false);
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
  Tensors parts;
  if (path && adapter_in(file, *path) == adapter->settings) parts = saved_parts(file, *path, adapter->settings.rank);
  if (!parts.empty() && (parts[0].dtype() == DType::int8) == is_quantized(layer)) {
    restoration.add(parts_of(layer), parts, format_text("the adapter of '{}'", layer.name()));
  } else {
    // Keras zeroes `a` too, after which neither gets a gradient.
    restoration.add_last([b = adapter->b] { b.assign(0); });
  }
  return {adapter->a, adapter->b};
}

void replace_adapter_values(io::ModelFile& file, const Layer& model, WeightValues& values) {
  const EagerScope outside_traces;
  for (const auto& [path, adapter, layer] : adapted_layers(model)) {
    const Variables variables = parts_of(layer);
    Tensors parts = saved_parts(file, path, adapter->settings.rank);
    Restoration().add(variables, parts, format_text("the adapter of '{}'", layer.name()));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (const auto found = values.find(variables[i].identity()); found != values.end()) parts[i] = found->second;
    }
    add_numbered(file, parts_key(path), parts);
    if (!is_quantized(layer)) {
      values[adapter->kernel.identity()] = adapter->merged(parts[0], parts[1], parts[2]);
      continue;
    }
    const Tensor a = parts[1], b = parts[2];
    parts.erase(parts.begin() + 1, parts.begin() + 3);
    file.weights[path].values = quantized_values_for_file(layer, parts, a, b, /*is_checkpoint=*/true);
    for (const Variable& variable : variables) values.erase(variable.identity());
  }
}

}  // namespace lamina::detail
