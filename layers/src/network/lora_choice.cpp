// Which layers of a model get adapters.

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/layer_state.h"
#include "core/lora.h"

namespace lamina {
namespace {

/// A layer that can take an adapter.
struct LoraCandidate {
  Layer layer;
  std::string path;
  /// The names, paths and classes of it and of the layers that hold it.
  std::vector<std::string> labels;
};

void list_candidates(const Layer& parent, const std::string& prefix, const std::vector<std::string>& outer_labels,
                     std::vector<LoraCandidate>& found) {
  for (const Layer& layer : parent.layers()) {
    const std::string path = prefix + layer.name();
    std::vector<std::string> labels = outer_labels;
    labels.insert(labels.end(), {layer.name(), path, layer.class_name()});
    if (detail::as_lora_host(layer) != nullptr) found.push_back({layer, path, labels});
    list_candidates(layer, path + "/", labels, found);
  }
}

bool has_label(const LoraCandidate& candidate, const std::string& pattern) {
  return std::ranges::any_of(candidate.labels, [&](const std::string& label) {
    return pattern == label || fnmatch(pattern.c_str(), label.c_str(), 0) == 0;
  });
}

std::vector<LoraCandidate> chosen_for_lora(const Layer& model, const std::vector<std::string>& patterns) {
  std::vector<LoraCandidate> all, chosen;
  list_candidates(model, "", {}, all);
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(all, [&](const LoraCandidate& each) { return has_label(each, pattern); })) continue;
    std::set<std::string> known;
    for (const LoraCandidate& each : all) known.insert(each.labels.begin(), each.labels.end());
    refuse("LoRA's 'layers' has '{}', which matches no Dense, EinsumDense, Embedding or convolution in '{}'.{}",
           pattern, model.name(), suggest(pattern, {known.begin(), known.end()}));
  }
  std::set<const LayerBase*> seen;
  for (const LoraCandidate& each : all) {
    const bool matches =
        patterns.empty() ? each.layer.name() == "query" || each.layer.name() == "value"
                         : std::ranges::any_of(patterns, [&](const auto& pattern) { return has_label(each, pattern); });
    if (matches && seen.insert(&each.layer.body()).second) chosen.push_back(each);
  }
  require(!all.empty(), "LoRA adapts a Dense, an EinsumDense, an Embedding or a convolution, and {} '{}' has none.",
          model.class_name(), model.name());
  require(!chosen.empty(),
          "'{}' has no attention, whose query and value products LoRA adapts by default. Name the layers, as in "
          "lora: {{rank: 8, layers: [{}]}}.",
          model.name(), all.back().layer.class_name());
  return chosen;
}

void require_adaptable(const Layer& layer, const std::string& path) {
  try {
    detail::as_lora_host(layer)->require_adaptable();
  } catch (Error& error) {
    error.add_context(format_text("{} '{}': ", layer.class_name(), path));
    throw;
  }
}

}  // namespace

void Layer::enable_lora(const LoraOptions& options) const {
  check_options(options, "lora");
  if (detail::LoraHost* host = detail::as_lora_host(*this)) {
    require(options.layers.empty(), "{} '{}' holds no layers for LoRA's 'layers' to choose.", class_name(), name());
    require_adaptable(*this, name());
    return host->declare_adapter(options.rank, options.alpha);
  }
  require(built(), "'{}' has no weights to adapt yet. Start it with an Input, or call it once.", name());
  const std::vector<LoraCandidate> chosen = chosen_for_lora(*this, options.layers);
  for (const LoraCandidate& each : chosen) require_adaptable(each.layer, each.path);
  set_trainable(false);
  // The adapted layers stay frozen, which is what they are in a file that has the adapters merged.
  detail::state_of(*this).trainable.set(true);
  for (const LoraCandidate& each : chosen) {
    detail::LoraHost& host = *detail::as_lora_host(each.layer);
    host.add_adapter({options.rank, options.alpha.value_or(options.rank), host.first_output_axis()});
  }
}

}  // namespace lamina
