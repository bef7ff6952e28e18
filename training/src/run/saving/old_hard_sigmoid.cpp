#include "run/saving/old_hard_sigmoid.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>

#include <algorithm>

#include "core/model/model_state.h"
#include "core/optimizers/state.h"
#include "run/saving/layer_weights.h"

namespace lamina::detail {
namespace {

constexpr auto old_name = "keras2_hard_sigmoid", new_name = "hard_sigmoid";
/// In the state of a weights file: the name of the one that its weights are for.
constexpr auto activation_key = "hard_sigmoid";
constexpr double steeper = 1.2;

bool names_activation(const Config& config, const char* name) {
  const auto holds_it = [&](const Config& part) { return names_activation(part, name); };
  if (config.is_list()) return std::ranges::any_of(config.items(), holds_it);
  return config.is_map() && std::ranges::any_of(config.keys(), [&](const std::string& key) {
           return (key.ends_with("activation") && config.at(key) == name) || holds_it(config.at(key));
         });
}

Config renamed(Config config) {
  if (config.is_list()) {
    Config list = Config::list().set_where(config.where());
    for (const Config& item : config.items()) list.push_back(renamed(item));
    return list;
  }
  if (!config.is_map()) return config;
  for (const std::string& key : config.keys()) {
    Config& value = *config.find(key);
    value = key.ends_with("activation") && value == old_name ? Config(new_name) : renamed(std::move(value));
  }
  return config;
}

struct ActivatedLayer : LayerVariables {
  /// A factor for each equal part of the last axis of its weights; none if no factors will do.
  std::vector<double> factors;
};

std::vector<double> factors_for(const std::string& class_name, bool is_only_in_gates) {
  const auto has = [&](const char* part) { return class_name.find(part) != std::string::npos; };
  if (has("LSTM") || has("GRU")) {
    if (!is_only_in_gates) return {};
    return has("GRU") ? std::vector{steeper, steeper, 1.0} : std::vector{steeper, steeper, 1.0, steeper};
  }
  // A separable convolution would multiply two scaled kernels.
  const bool is_linear = has("Dense") || has("SimpleRNN") || (has("Conv") && !has("Separable"));
  return is_linear ? std::vector{steeper} : std::vector<double>();
}

std::vector<ActivatedLayer> layers_with(const Layer& model, const char* name) {
  std::vector<ActivatedLayer> found;
  for (const LayerVariables& layer : variables_by_path(model)) {
    // A recurrent layer leaves the work to its cell.
    if (layer.layer.traits().is_model || as_lookup(layer.layer) != nullptr ||
        (layer.saved.empty() && !layer.layer.layers().empty()))
      continue;
    const Config arguments = layer.layer.config().arguments();
    const auto is_at = [&](const char* key) { return arguments.find(key) != nullptr && arguments.at(key) == name; };
    if (is_at("activation") || is_at("recurrent_activation"))
      found.push_back({layer, factors_for(layer.layer.class_name(), !is_at("activation"))});
  }
  return found;
}

bool can_scale_all(const std::vector<ActivatedLayer>& layers) {
  return std::ranges::none_of(layers, [](const ActivatedLayer& layer) { return layer.factors.empty(); });
}

Tensor scaled(const Tensor& weight, const std::vector<double>& factors) {
  const int64_t length = weight.shape().back();
  std::vector<double> columns(length);
  for (int64_t i = 0; i < length; ++i) columns[i] = factors[i * std::ssize(factors) / length];
  return weight * detail::converted(tensor(columns, {length}), weight.dtype());
}

/// An int8 kernel grows by its scale, which divides it.
Tensor scaled_value(const Tensor& value, const std::vector<double>& factors, bool is_int8_scale) {
  if (value.dtype() == DType::int8) return value;
  return is_int8_scale ? value / factors.at(0) : scaled(value, factors);
}

/// The activation that the file's weights were trained with. Empty if the file does not say, or has both.
std::string activation_in(const io::ModelFile& file) {
  if (file.is_from_keras2) return old_name;
  if (const Config* stated = file.extra_state.find(activation_key)) return stated->as_text();
  const bool has_old = names_activation(file.architecture, old_name);
  if (has_old == names_activation(file.architecture, new_name)) return "";
  return has_old ? old_name : new_name;
}

/// An optimizer's average of the unscaled weight would take the weight's place at the end of training.
void restart_average(Restoration& restoration, const Optimizer* optimizer, const Variable& weight) {
  if (optimizer == nullptr || !optimizer->state().settings.use_ema) return;
  restoration.add_last([optimizer = *optimizer, weight] {
    if (const OptimizerState::WeightState* own = optimizer.state().find(weight)) own->average.assign(weight);
  });
}

}  // namespace

Model with_new_hard_sigmoid(const Config& architecture, const std::function<Network(const Config&)>& build) {
  if (!FirstDefaults::apply() && names_activation(architecture, old_name) &&
      !names_activation(architecture, new_name)) {
    Model model(build(renamed(architecture)));
    model.model_state().had_old_hard_sigmoid = true;
    if (can_scale_all(layers_with(model, new_name))) return model;
  }
  return Model(build(architecture));
}

bool is_run_with_old_hard_sigmoid(const io::ModelFile& file) {
  return file.extra_state.find("run") != nullptr && names_activation(file.architecture, old_name);
}

void match_hard_sigmoid(Restoration& restoration, const Model& model, const io::ModelFile& file) {
  std::string saved = activation_in(file);
  // A file that says nothing is for the model as its own file or config describes it.
  if (saved.empty() && model.model_state().had_old_hard_sigmoid) saved = old_name;
  if (saved.empty()) return;
  const EagerScope outside_traces;
  for (ActivatedLayer& layer : layers_with(model, saved == old_name ? new_name : old_name)) {
    if (layer.factors.empty()) continue;
    if (saved != old_name) std::ranges::for_each(layer.factors, [](double& factor) { factor = 1 / factor; });
    const bool is_int8 = quantization_of(layer.layer) != Quantization::none;
    for (const Variable& weight : layer.saved) {
      const bool is_scale = is_int8 && weight == layer.saved.back();
      restoration.change(weight, [&](const Tensor& value) { return scaled_value(value, layer.factors, is_scale); });
      restart_average(restoration, optimizer_of(model), weight);
    }
  }
}

void replace_old_hard_sigmoid(const Layer& model, io::ModelFile& file) {
  const EagerScope outside_traces;
  const std::vector<ActivatedLayer> layers = layers_with(model, old_name);
  for (const ActivatedLayer& layer : layers) {
    require(!layer.factors.empty(), "{} '{}' uses Keras 2's hard_sigmoid in a way that a Keras 3 file cannot hold.",
            layer.layer.class_name(), layer.layer.name());
    Tensors& values = file.weights.at(layer.path).values;
    for (Tensor& value : values)
      value = scaled_value(value, layer.factors, values[0].dtype() == DType::int8 && &value == &values.back());
  }
  if (!layers.empty()) file.architecture = renamed(std::move(file.architecture));
}

void settle_hard_sigmoid(const Layer& model, io::ModelFile& file) {
  const std::vector<ActivatedLayer> old = layers_with(model, old_name);
  if (old.empty() && layers_with(model, new_name).empty()) return;
  if (can_scale_all(old)) replace_old_hard_sigmoid(model, file);
  file.extra_state.set(activation_key, can_scale_all(old) ? new_name : old_name);
}

}  // namespace lamina::detail
