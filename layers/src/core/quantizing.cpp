// Which layers of a model are quantized, and what their configs then say.

#include <lamina/graph/internal/narrow_storage.h>

#include <algorithm>
#include <unordered_map>

#include "core/inspect.h"
#include "core/layer_state.h"
#include "core/lora.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

using detail::Quantizable;
using detail::Quantization;

/// A kernel whose layer trains, but for an adapter, counts as frozen.
bool has_frozen_kernels(const Quantizable& host) { return std::ranges::none_of(host.kernels(), &Variable::trainable); }

/// Those that are still in floats, and may leave them.
std::vector<Layer> layers_to_quantize(const Layer& root, bool takes_only_frozen) {
  require(root.built(), "{} '{}' has no weights to quantize yet. Start it with an Input, or call it once.",
          root.class_name(), root.name());
  std::vector<Layer> chosen;
  bool has_quantized = false, has_trainable = false;
  std::string kept;
  detail::for_each_layer(root, [&](const Layer& layer) {
    const Quantizable* host = detail::as_quantizable(layer);
    if (host == nullptr || !layer.built()) return;
    if (host->quantization() != Quantization::none) {
      has_quantized = true;
    } else if (host->limit == Quantization::none) {
      kept = layer.name();
    } else if (takes_only_frozen && !has_frozen_kernels(*host)) {
      has_trainable = true;
    } else {
      chosen.push_back(layer);
    }
  });
  if (!chosen.empty()) return chosen;
  const std::string owner = format_text("{} '{}'", root.class_name(), root.name());
  require(!has_trainable, "only frozen kernels can be quantized in this way, and {} has none.", owner);
  require(!has_quantized, "{} is quantized already.", owner);
  require(kept.empty(),
          "{} has nothing to quantize. '{}' stays in floats, as does any layer that reads unscaled columns, or is "
          "wrapped by TimeDistributed or SpectralNormalization.",
          owner, kept);
  refuse("{} has nothing to quantize: no Dense, EinsumDense, Embedding or attention with weights.", owner);
}

void quantize_layers(const Layer& root, const std::string& name, bool takes_only_frozen) {
  const detail::EagerScope outside_traces;
  if (name == "bfloat16") {
    for (const Layer& layer : layers_to_quantize(root, true)) {
      for (const Variable& kernel : detail::as_quantizable(layer)->kernels())
        detail::assign_narrow(kernel, ops::cast(detail::stored_value(kernel), DType::bfloat16));
    }
    return;
  }
  require(name.starts_with("int8"),
          "the quantization '{}' is not supported. lamina has 'int8', 'int8_weights' and 'bfloat16'.", name);
  const Quantization mode = detail::quantization_named(name);
  const std::vector<Layer> layers = layers_to_quantize(root, takes_only_frozen);
  // A refusal leaves all as they were.
  for (const Layer& layer : layers) {
    try {
      detail::as_quantizable(layer)->require_quantizable();
    } catch (Error& error) {
      error.add_context(format_text("{} '{}': ", layer.class_name(), layer.name()));
      throw;
    }
  }
  for (const Layer& layer : layers) {
    Quantizable& host = *detail::as_quantizable(layer);
    host.quantize(mode == Quantization::int8 ? host.limit.load() : mode);
  }
}

}  // namespace

void Layer::quantize(const std::string& mode) const { quantize_layers(*this, mode, false); }

void detail::quantize_frozen(const Layer& root, const std::string& mode) { quantize_layers(root, mode, true); }

void detail::copy_quantization(const Layer& original, const Layer& copy) {
  std::unordered_map<std::string, Quantization> modes;
  for (const LayerVariables& each : variables_by_path(original)) modes.emplace(each.path, quantization_of(each.layer));
  for (const LayerVariables& each : variables_by_path(copy)) {
    if (modes[each.path] != Quantization::none && quantization_of(each.layer) == Quantization::none)
      as_quantizable(each.layer)->quantize(modes[each.path]);
  }
}

void detail::require_thawable(const Layer& root) {
  for_each_layer(root, [](const Layer& layer) {
    const AdapterBody* adapter = adapter_of(layer);
    const bool thaws_adapter = adapter != nullptr && adapter->settings.is_in_config;
    require(layer.trainable() || thaws_adapter || quantization_of(layer) == Quantization::none,
            "{} '{}' cannot be thawed, since its weights are int8. Train LoRA's adapters on it, or start from the "
            "model in floats.",
            layer.class_name(), layer.name());
  });
}

DTypePolicy detail::written_policy(const Layer& layer) {
  const DTypePolicy own = state_of(layer).dtype;
  const auto written = [](const Layer& each) {
    const Quantizable* host = as_quantizable(each);
    return host != nullptr ? host->written_quantization() : Quantization::none;
  };
  if (as_quantizable(layer) != nullptr) return layer.built() ? own.with_quantization(written(layer)) : own;
  if (layer.traits().input_form != InputForm::query_value_key) return own.with_quantization(Quantization::none);
  const std::vector<Layer> projections = layer.layers();
  if (projections.empty()) return own;
  const bool is_int8 =
      std::ranges::all_of(projections, [&](const Layer& each) { return written(each) == Quantization::int8; });
  return own.with_quantization(is_int8 ? Quantization::int8 : Quantization::none);
}

}  // namespace lamina
