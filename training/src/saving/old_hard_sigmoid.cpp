#include "saving/old_hard_sigmoid.h"

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/layers/detail/inspect.h>

#include "saving/layer_weights.h"

namespace lamina::detail {
namespace {

constexpr auto old_name = "keras2_hard_sigmoid";
constexpr double steeper = 1.2;

bool is_old(const Config& arguments, const char* key) {
  return arguments.find(key) != nullptr && arguments.at(key) == old_name;
}

Config renamed(Config config) {
  if (config.is_list()) {
    Config list = Config::list();
    for (const Config& item : config.items()) list.push_back(renamed(item));
    return list;
  }
  if (!config.is_map()) return config;
  for (const std::string& key : config.keys()) {
    Config& value = *config.find(key);
    value = key.ends_with("activation") && value == old_name ? Config("hard_sigmoid") : renamed(std::move(value));
  }
  return config;
}

/// A factor for each equal part of the last axis of the layer's weights; none if no factors will do.
std::vector<double> factors_for(const LayerVariables& layer, const Config& arguments) {
  const std::string& class_name = layer.layer.class_name();
  const auto has = [&](const char* part) { return class_name.find(part) != std::string::npos; };
  if (has("LSTM") || has("GRU")) {
    if (is_old(arguments, "activation")) return {};
    return has("GRU") ? std::vector{steeper, steeper, 1.0} : std::vector{steeper, steeper, 1.0, steeper};
  }
  // A separable convolution would multiply two scaled kernels.
  const bool is_linear = has("Dense") || has("SimpleRNN") || (has("Conv") && !has("Separable"));
  return is_linear ? std::vector{steeper} : std::vector<double>();
}

Tensor scaled(const Tensor& weight, const std::vector<double>& factors) {
  const int64_t length = weight.shape().back();
  std::vector<double> columns(length);
  for (int64_t i = 0; i < length; ++i) columns[i] = factors[i * std::ssize(factors) / length];
  return weight * detail::converted(tensor(columns, {length}), weight.dtype());
}

}  // namespace

void replace_old_hard_sigmoid(const Layer& model, io::ModelFile& file) {
  const EagerScope outside_traces;
  for (const LayerVariables& layer : variables_by_path(model)) {
    // A recurrent layer leaves the work to its cell.
    if (is_network(layer.layer) || (layer.saved.empty() && !layer.layer.layers().empty())) continue;
    const Config arguments = layer.layer.config().arguments();
    if (!is_old(arguments, "activation") && !is_old(arguments, "recurrent_activation")) continue;
    const std::vector<double> factors = factors_for(layer, arguments);
    require(!factors.empty(), "{} '{}' uses Keras 2's hard_sigmoid in a way that a Keras 3 file cannot hold.",
            layer.layer.class_name(), layer.layer.name());
    for (Tensor& value : file.weights.at(layer.path).values) value = scaled(value, factors);
  }
  file.architecture = renamed(std::move(file.architecture));
}

}  // namespace lamina::detail
