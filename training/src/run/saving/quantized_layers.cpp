#include "run/saving/quantized_layers.h"

#include <lamina/layers/internal/quantization.h>

#include <set>

namespace lamina::detail {
namespace {

constexpr auto modes_key = "quantized";

bool has_int8_kernel(const io::ModelFile& file, const std::string& path) {
  const auto group = file.weights.find(path);
  return group != file.weights.end() && !group->second.values.empty() && group->second.values[0].dtype() == DType::int8;
}

/// Keras quantizes all of a model's layers alike, unless it is told otherwise.
Quantization usual_mode(const std::vector<LayerVariables>& layers) {
  std::set<Quantization> modes;
  for (const LayerVariables& each : layers) modes.insert(quantization_of(each.layer));
  const bool rounds_no_inputs = modes.contains(Quantization::int8_weights) && !modes.contains(Quantization::int8);
  return rounds_no_inputs ? Quantization::int8_weights : Quantization::int8;
}

}  // namespace

Tensors quantized_values_for_file(const Layer& layer, Tensors values, const Tensor& a, const Tensor& b,
                                  bool is_checkpoint) {
  const Quantizable& host = *as_quantizable(layer);
  const bool stays_int8 =
      host.written_quantization() != Quantization::none || (is_checkpoint && !host.has_separate_adapter());
  const AdapterBody* adapter = adapter_of(layer);
  if (stays_int8 && adapter == nullptr) return values;
  values = host.in_floats(values);
  if (adapter != nullptr) values[0] = adapter->merged(values[0], a, b);
  return stays_int8 ? host.in_int8(values) : values;
}

void write_quantization_modes(const Layer& model, io::ModelFile& file) {
  Config modes = Config::map();
  for (const LayerVariables& each : variables_by_path(model)) {
    const Quantization mode = quantization_of(each.layer);
    if (mode != Quantization::none && has_int8_kernel(file, each.path)) modes.set(each.path, name_of(mode));
  }
  if (!modes.keys().empty()) file.extra_state.set(modes_key, std::move(modes));
}

void adopt_quantization(const std::vector<LayerVariables>& layers, const std::vector<std::optional<std::string>>& paths,
                        const io::ModelFile& file) {
  const Quantization usual = usual_mode(layers);
  const Config* modes = file.extra_state.find(modes_key);
  for (size_t i = 0; i < layers.size(); ++i) {
    Quantizable* host = as_quantizable(layers[i].layer);
    const std::optional<std::string>& path = paths[i];
    if (host == nullptr || host->kernels().empty() || host->quantization() != Quantization::none || !path ||
        !has_int8_kernel(file, *path))
      continue;
    const Config* noted = modes != nullptr ? modes->find(*path) : nullptr;
    host->quantize(noted != nullptr ? quantization_named(noted->as_text()) : usual, /*keeps_values=*/false);
  }
}

Tensors values_in_form_of(const Layer& layer, const Tensors& values) {
  const Quantizable* host = as_quantizable(layer);
  if (host == nullptr) return values;
  const EagerScope outside_traces;
  return host->quantization() == Quantization::none ? host->in_floats(values) : host->in_int8(values);
}

}  // namespace lamina::detail
